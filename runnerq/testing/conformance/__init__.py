"""The promises of the `Storage` protocol, as tests that use nothing but the protocol."""

import pytest

from runnerq.testing.conformance.control import Control
from runnerq.testing.conformance.conversations import Conversations
from runnerq.testing.conformance.runs import Runs
from runnerq.testing.conformance.workflows import Workflows


@pytest.mark.asyncio
class StorageConformance(Runs, Workflows, Conversations, Control):
    """Subclass this under a name that starts with `Test`, and supply two fixtures.

    `storage` is an empty queue of your backend, and `neighbour` is another queue in the same place.
    """
