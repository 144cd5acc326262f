/* What a process is called, worked out from the text of its /proc files. */
#pragma once

#include "daemon/process/process.h"

/* Sets the name and the command lines from NUL-separated arguments, with a NUL after `size` bytes.
 */
void labels_from_arguments(struct process_info *info, const char *arguments, size_t size);
/* In `dotnet Shop.dll` or `mono Shop.exe`, returns the argument with the assembly. Else NULL. */
const char *labels_find_assembly(const char *arguments, const char *end);
/* Sets unit, container_id and pod_id from all of /proc/PID/cgroup. */
void labels_from_cgroups(struct process_info *info, const char *text);
/* Sets pod_namespace and pod_name, each only if Kubernetes would accept it. */
void labels_from_pod(struct process_info *info, const char *pod_namespace, const char *name);
/* Sets pod_namespace and pod_name if `folder` is the kubelet's NAMESPACE_NAME_ID for the pod. */
bool labels_from_pod_folder(struct process_info *info, const char *folder);
