from hypothesis import given
from hypothesis import strategies as st

from leafbench.utils.hashing import append_checksum, verify_and_strip_checksum


@given(st.binary(min_size=1), st.data())
def test_checksum_detects_single_byte_corruption(content, data):
    stored = bytearray(append_checksum(content))
    assert verify_and_strip_checksum(bytes(stored)) == content
    stored[data.draw(st.integers(0, len(stored) - 1))] ^= data.draw(st.integers(1, 255))
    assert not verify_and_strip_checksum(bytes(stored))
