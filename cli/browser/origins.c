#include "cli/browser/origins.h"

#include "cli/io/listener.h"

#include <stdint.h>
#include <string.h>

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_" DIGITS
#define LOCAL_DOMAIN ".localhost"

struct origin_parts {
	bool is_secure;
	char host[ORIGIN_MAX_BYTES + 1]; /* an IPv6 address keeps its brackets */
	unsigned long port;
};

static bool parse(struct origin_parts *parts, const char *text)
{
	parts->is_secure = !strncasecmp(text, "https://", strlen("https://"));
	if (strlen(text) > ORIGIN_MAX_BYTES ||
	    (!parts->is_secure && strncasecmp(text, "http://", strlen("http://")) != 0))
		return false;
	const char *host = strchr(text, ':') + strlen("://");
	const char *rest = *host == '[' ? host + 1 + strspn(host + 1, DIGITS "abcdefABCDEF:")
					: host + strspn(host, HOST_CHARACTERS);
	if (rest == host || (*host == '[' && *rest++ != ']'))
		return false;
	snprintf(parts->host, sizeof(parts->host), "%.*s", (int)(rest - host), host);
	parts->port = parts->is_secure ? 443 : 80;
	if (*rest == ':' && strspn(rest + 1, DIGITS) > 0) {
		parts->port = strtoul(++rest, NULL, 10);
		rest += strspn(rest, DIGITS);
	}
	return parts->port <= UINT16_MAX && !rest[*rest == '/'];
}

bool origin_is_valid(const char *text)
{
	struct origin_parts parts;
	return parse(&parts, text);
}

/* Browsers themselves resolve every name under "localhost" to loopback. */
static bool is_local(const char *host)
{
	const char *domain = strrchr(host, '.');
	char with_port[ORIGIN_MAX_BYTES + sizeof(":0")];
	snprintf(with_port, sizeof(with_port), "%s:0", host);
	struct listener_address address;
	return (domain && !strcasecmp(domain, LOCAL_DOMAIN)) ||
	       (listener_parse(&address, with_port, "") && listener_is_loopback(&address));
}

bool origins_allow(const struct origins *origins, const char *origin)
{
	struct origin_parts page, allowed;
	if (!parse(&page, origin))
		return false;
	for (size_t i = 0; i < origins->count; i++)
		if (parse(&allowed, origins->values[i]) && allowed.is_secure == page.is_secure &&
		    allowed.port == page.port && !strcasecmp(allowed.host, page.host))
			return true;
	return origins->count == 0 && is_local(page.host);
}
