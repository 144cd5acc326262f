"""Files that do not answer, or only slowly."""

import contextlib
import ctypes
import fcntl
import os
import select
import struct
import termios
import threading

# struct fanotify_event_metadata, of which only the file's descriptor is used.
EVENT = struct.Struct("16xi4x")
RESPONSE, ALLOW = struct.Struct("iI"), 0x1


def unread_bytes(descriptor):
    return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), "little")


@contextlib.contextmanager
def opens_held(*paths):
    """fanotify holds every open of these files for a verdict, which is asked for on the descriptor given."""
    class_content, close_on_exec, mark_add, open_permission = 0x4, 0x1, 0x1, 0x10000
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.fanotify_init(class_content | close_on_exec, os.O_RDONLY)
    assert descriptor >= 0, os.strerror(ctypes.get_errno())
    try:
        for path in paths:
            mask = ctypes.c_uint64(open_permission)
            assert libc.fanotify_mark(descriptor, mark_add, mask, -1, bytes(path)) == 0
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def opening_hangs(path):
    """As on a dead mount. Gives a function that counts the opens which hang."""
    with opens_held(path) as descriptor:
        yield lambda: unread_bytes(descriptor) // EVENT.size


@contextlib.contextmanager
def first_opening_takes(seconds, paths):
    """As on a slow mount. Gives the set of the files that have been opened so far, by inode."""
    opened, ended = set(), threading.Event()

    def answer(descriptor):
        while not ended.is_set():
            if select.select([descriptor], [], [], 0.1)[0]:
                [file] = EVENT.unpack(os.read(descriptor, EVENT.size))
                inode = os.fstat(file).st_ino
                ended.wait(0 if inode in opened else seconds)
                os.write(descriptor, RESPONSE.pack(file, ALLOW))
                os.close(file)
                opened.add(inode)

    with opens_held(*paths) as descriptor:
        thread = threading.Thread(target=answer, args=[descriptor])
        thread.start()
        try:
            yield opened
        finally:
            ended.set()
            thread.join()
