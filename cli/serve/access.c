#include "cli/serve/access.h"

#include "base/buffer.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BEARER "Bearer "

/*
 * Copies the host out of "host:port" or "[host]:port", and returns what follows it. The last colon
 * divides, because "$(POD_IP):9780" gives an IPv6 address without brackets.
 */
static const char *split_host(const char *text, char host[NI_MAXHOST])
{
	bool bracketed = *text == '[';
	text += bracketed;
	const char *end = (bracketed ? strchr(text, ']') : strrchr(text, ':')) ?: strchr(text, 0);
	snprintf(host, NI_MAXHOST, "%.*s", (int)(end - text), text);
	return end + (bracketed && *end);
}

static int parse_address(struct http_access *access, struct problem *problem)
{
	char host[NI_MAXHOST];
	const char *port = split_host(access->listen, host);
	bool has_port = *port++ == ':' && *port && !port[strspn(port, "0123456789")] &&
			strtoul(port, NULL, 10) <= UINT16_MAX;
	const char *numeric = !*host			      ? "0.0.0.0"
			      : strcasecmp(host, "localhost") ? host
							      : "127.0.0.1";
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	if (!has_port || getaddrinfo(numeric, port, &hints, &found) != 0)
		return problem_fail(
			problem, -EINVAL,
			"--listen wants an IP address and a port, such as 127.0.0.1:9780 or "
			"[::]:9780, not '%s'",
			access->listen);
	access->address_size = found->ai_addrlen;
	memcpy(&access->address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

static bool is_loopback(const struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
	in_addr_t ip = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
	return ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static int read_token(struct http_access *access, const char *path, struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer contents = { 0 };
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int r = fd < 0 ? -errno : buffer_read_fd(&contents, fd, 2 * TOKEN_MAX_BYTES);
	if (r < 0 && r != -EFBIG)
		return problem_fail(problem, -EIO, "cannot read the token file %s: %s", path,
				    strerror(-r));

	const char *text = buffer_string(&contents), *token = text;
	if (!strncmp(token, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		token += strlen(BYTE_ORDER_MARK);
	token += strspn(token, BLANKS);
	size_t length = 0;
	while (token[length] > ' ' && token[length] <= '~')
		length++;
	bool is_alone = token + length + strspn(token + length, BLANKS) == text + contents.size;
	if (r < 0 || length == 0 || length > TOKEN_MAX_BYTES || !is_alone)
		return problem_fail(
			problem, -EIO,
			"%s must hold one word of 1 to %d ASCII characters; make one with "
			"'head -c 24 /dev/urandom | base64'",
			path, TOKEN_MAX_BYTES);
	memcpy(access->token, token, length);
	return 0;
}

int http_access_init(struct http_access *access, const char *listen, const char *token_file,
		     struct problem *problem)
{
	*access = (struct http_access){ .listen = listen };
	int r = parse_address(access, problem);
	if (r < 0)
		return r;
	if (token_file)
		return read_token(access, token_file, problem);
	if (!is_loopback(&access->address))
		return problem_fail(
			problem, -EINVAL,
			"%s can be reached from other machines, so it needs a bearer token: add "
			"--token-file FILE, or listen on 127.0.0.1",
			listen);
	return 0;
}

/* The comparison takes the same time whatever the token is, so timing tells a client nothing. */
bool http_access_is_token(const struct http_access *access, const char *offered)
{
	size_t length = strlen(offered);
	if (length > TOKEN_MAX_BYTES)
		return false;
	volatile unsigned char difference = 0;
	for (size_t i = 0; i <= length; i++)
		difference |= offered[i] ^ access->token[i];
	return difference == 0;
}

bool http_access_has_token(const struct http_access *access, const char *authorization)
{
	if (!*access->token)
		return true;
	if (!authorization || strncasecmp(authorization, BEARER, strlen(BEARER)) != 0)
		return false;
	const char *offered = authorization + strlen(BEARER);
	return http_access_is_token(access, offered + strspn(offered, BLANKS));
}

bool http_access_trusts_host(const struct http_access *access, const char *host)
{
	if (*access->token || !host)
		return true;
	char name[NI_MAXHOST];
	struct in6_addr address;
	split_host(host, name);
	return !strcasecmp(name, "localhost") || inet_pton(AF_INET, name, &address) == 1 ||
	       inet_pton(AF_INET6, name, &address) == 1;
}
