"""Payloads to and from JSON. A value is kept, warned of or refused; no message quotes one."""

from runnerq.activities.payloads.codec import SERIALIZATION, Codec, codec_for, codec_of

__all__ = ["SERIALIZATION", "Codec", "codec_for", "codec_of"]
