/*
 * Decides whether everyone may read a file, for a daemon that cannot take a target's ids. Dropping
 * capabilities would not do: the daemon's own files, the history among them, would stay readable.
 */
#pragma once

/*
 * Walks from `root_fd` down to the file of `path_fd`, and returns an O_PATH descriptor of what it
 * finds there. -EACCES unless everyone may enter each folder on the way, and read the file. Only
 * this walk counts, so nothing is gained by moving files while it is under way.
 */
int public_file_reach(int root_fd, int path_fd);
