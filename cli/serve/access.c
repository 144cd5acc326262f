#include "cli/serve/access.h"

#include "base/buffer.h"

#include <arpa/inet.h>
#include <fcntl.h>

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BEARER "Bearer "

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
	if (!listener_parse(&access->address, listen, "0.0.0.0"))
		return problem_fail(
			problem, -EINVAL,
			"--listen wants an IP address and a port, such as 127.0.0.1:9780 or "
			"[::]:9780, not '%s'",
			listen);
	if (token_file)
		return read_token(access, token_file, problem);
	if (!listener_is_loopback(&access->address))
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
	listener_split_host(host, name);
	return !strcasecmp(name, "localhost") || inet_pton(AF_INET, name, &address) == 1 ||
	       inet_pton(AF_INET6, name, &address) == 1;
}
