"""Decodes the next chunk on another thread, while the caller replays this one."""

from collections.abc import Iterator

from clshim.trace.format.calls import Chunk


def read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """A chunk must stay valid while the next is made."""
    from concurrent.futures import ThreadPoolExecutor  # only a long trace needs it

    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(int)
        except RuntimeError:  # no thread can be started, as under ulimit -v
            yield from chunks
            return
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk
