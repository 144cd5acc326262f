#include "cli/serve/html.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/format/embed.h"

#define PLAIN_IN_URL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~:@"

EMBED(serve_css, PAGE_FILE("serve.css"));

void html_append_text(struct buffer *out, const char *text)
{
	_cleanup_(buffer_deinit) struct buffer printable = { 0 };
	text_append_printable(&printable, text);
	for (const char *at = buffer_string(&printable); *at; at++)
		if (strchr("<>&\"'", *at))
			buffer_printf(out, "&#%d;", *at);
		else
			buffer_u8(out, *at);
	out->failed |= printable.failed;
}

void html_append_head(struct buffer *out, const char *title)
{
	buffer_printf(out,
		      "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
		      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		      "<link rel=\"icon\" href=\"data:,\">\n<style>\n%s</style>\n<title>",
		      serve_css);
	html_append_text(out, title);
	buffer_puts(out, "</title>\n");
}

void html_append_link(struct buffer *out, const char *url, const char *text)
{
	buffer_puts(out, "<a href=\"");
	html_append_text(out, url);
	buffer_puts(out, "\">");
	html_append_text(out, text);
	buffer_puts(out, "</a> ");
}

void html_append_message(struct buffer *out, const char *title, const char *text)
{
	html_append_head(out, title);
	buffer_puts(out, "<h1>");
	html_append_text(out, title);
	buffer_puts(out, "</h1>\n<p class=\"problem\">");
	html_append_text(out, text);
	buffer_puts(out, "</p>\n<p><a href=\"javascript:history.back()\">Go back</a></p>\n");
}

static void append_encoded(struct buffer *url, const char *text)
{
	for (; *text; text++)
		buffer_printf(url, strchr(PLAIN_IN_URL, *text) ? "%c" : "%%%02X", (uint8_t)*text);
}

void url_append_parameter(struct buffer *url, const char *key, const char *value)
{
	buffer_u8(url, strchr(buffer_string(url), '?') ? '&' : '?');
	append_encoded(url, key);
	buffer_u8(url, '=');
	append_encoded(url, value);
}

void url_append_moment(struct buffer *url, const char *key, uint64_t unix_ns)
{
	char text[32];
	uintmax_t ms = unix_ns % NS_PER_SECOND / NS_PER_MS;
	snprintf(text, sizeof(text), "@%ju.%03ju", (uintmax_t)(unix_ns / NS_PER_SECOND), ms);
	if (ms == 0)
		*strchr(text, '.') = 0;
	url_append_parameter(url, key, text);
}
