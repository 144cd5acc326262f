/* Writing the server's own pages, and the URLs in them. All text is taken as untrusted. */
#pragma once

#include "base/buffer.h"

/* Safe in an element and in a quoted attribute. */
void html_append_text(struct buffer *out, const char *text);
/* All that comes before a page's content. */
void html_append_head(struct buffer *out, const char *title);
void html_append_link(struct buffer *out, const char *url, const char *text);
/* A whole page that says one thing. */
void html_append_message(struct buffer *out, const char *title, const char *text);

/* These add "?key=value" to a URL that has no query yet, and else "&key=value". */
void url_append_parameter(struct buffer *url, const char *key, const char *value);
void url_append_moment(struct buffer *url, const char *key, uint64_t unix_ns);
