"""Files that do not answer."""

import contextlib
import ctypes
import fcntl
import os
import termios


def unread_bytes(descriptor):
    return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), "little")


@contextlib.contextmanager
def opening_hangs(path):
    """As on a dead mount: fanotify holds every open of this one file for a verdict that never comes.

    Gives a function that counts the opens which hang.
    """
    class_content, close_on_exec, mark_add, open_permission, event_bytes = 0x4, 0x1, 0x1, 0x10000, 24
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.fanotify_init(class_content | close_on_exec, os.O_RDONLY)
    assert descriptor >= 0, os.strerror(ctypes.get_errno())
    try:
        mask = ctypes.c_uint64(open_permission)
        assert libc.fanotify_mark(descriptor, mark_add, mask, -1, bytes(path)) == 0
        yield lambda: unread_bytes(descriptor) // event_bytes
    finally:
        os.close(descriptor)
