#include "base/folders.h"

#include <string.h>

int folders_make(const char *path, mode_t mode)
{
	_cleanup_free_ char *partial = strdup(path);
	if (!partial)
		return -ENOMEM;
	for (size_t end = 1; end <= strlen(path); end++) {
		if (path[end] != '/' && path[end] != '\0')
			continue;
		mode_t own_mode = path[end + strspn(path + end, "/")] ? 0755 : mode;
		partial[end] = '\0';
		if (mkdir(partial, own_mode) == 0 ? chmod(partial, own_mode) < 0 : errno != EEXIST)
			return -errno;
		partial[end] = path[end];
	}
	return 0;
}
