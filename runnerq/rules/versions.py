"""Which versions are still needed, and which are missed."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from runnerq.data.snapshots import ExecutorInfo
from runnerq.data.versions import VersionRecord


class PinnedWork(NamedTuple):
    """How much of a type is pinned to a version."""

    version: str
    type: str
    unfinished: int
    exact: bool


def summarise(
    pinned: Sequence[PinnedWork], live: Sequence[ExecutorInfo], busy: Collection[str]
) -> list[VersionRecord]:
    """`busy` has the types with unfinished work, pinned or not."""
    names = {work.version for work in pinned} | {each.version for each in live if each.version}
    return [_summary(name, pinned, live, busy) for name in sorted(names)]


def _summary(
    version: str, pinned: Sequence[PinnedWork], live: Sequence[ExecutorInfo], busy: Collection[str]
) -> VersionRecord:
    its_work = [work for work in pinned if work.version == version]
    its_own = [each for each in live if each.version == version]
    others = [each for each in live if each.version != version]
    its_types = {type for each in its_own for type in each.activity_types}
    duties: set[tuple[str, str | None]] = {(type, None) for type in its_types if type in busy}
    duties |= {(work.type, work.version) for work in pinned if _taken(work, its_own)}
    # The only version that starts new work of a type is needed, whatever is pinned to it.
    lasting = {type for each in others if not each.retiring for type in each.activity_types}
    retiring = bool(its_own) and all(each.retiring for each in its_own)
    return VersionRecord(
        version=version,
        unfinished=sum(work.unfinished for work in its_work),
        exact=all(work.exact for work in its_work),
        workers=len(its_own),
        served_by=sum(version in each.serves for each in others),
        retiring=retiring,
        unserved={work.type: work.unfinished for work in its_work if not _taken(work, live)},
        can_go=bool(its_own)
        and (retiring or its_types <= lasting)
        and all(any(each.takes(*duty) for each in others) for duty in duties),
    )


def _taken(work: PinnedWork, workers: Sequence[ExecutorInfo]) -> bool:
    return any(each.takes(work.type, work.version) for each in workers)
