#include "cli/io/listener.h"

#include <netinet/in.h>
#include <stdint.h>
#include <string.h>

/* The last colon divides, because "$(POD_IP):9780" gives an IPv6 address without brackets. */
const char *listener_split_host(const char *text, char host[NI_MAXHOST])
{
	bool bracketed = *text == '[';
	text += bracketed;
	const char *end = (bracketed ? strchr(text, ']') : strrchr(text, ':')) ?: strchr(text, 0);
	snprintf(host, NI_MAXHOST, "%.*s", (int)(end - text), text);
	return end + (bracketed && *end);
}

bool listener_parse(struct listener_address *address, const char *text, const char *bare)
{
	char host[NI_MAXHOST];
	const char *port = listener_split_host(text, host);
	bool has_port = *port++ == ':' && *port && !port[strspn(port, "0123456789")] &&
			strtoul(port, NULL, 10) <= UINT16_MAX;
	const char *numeric = !*host ? bare : strcasecmp(host, "localhost") ? host : "127.0.0.1";
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	if (!has_port || getaddrinfo(numeric, port, &hints, &found) != 0)
		return false;
	address->size = found->ai_addrlen;
	memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

bool listener_is_loopback(const struct listener_address *address)
{
	const struct sockaddr_storage *storage = &address->storage;
	if (storage->ss_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)storage)->sin6_addr);
	in_addr_t ip = ntohl(((const struct sockaddr_in *)storage)->sin_addr.s_addr);
	return ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

int listener_open(const struct listener_address *address, const char *typed, int backlog,
		  struct problem *problem)
{
	_cleanup_close_ int fd =
		socket(address->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (const struct sockaddr *)&address->storage, address->size) < 0 ||
	    listen(fd, backlog) < 0)
		return problem_fail(problem, -EIO,
				    "cannot listen on %s: %m; choose another with --listen", typed);
	return TAKE_FD(fd);
}

struct listener_name listener_name(int fd)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
		getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port,
			    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	struct listener_name name;
	bool is_v6 = strchr(host, ':');
	snprintf(name.text, sizeof(name.text), "%s%s%s:%s", is_v6 ? "[" : "", host,
		 is_v6 ? "]" : "", port);
	return name;
}
