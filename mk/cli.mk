# `nettracectl serve` is built where libmicrohttpd is installed; `make HTTP=no` leaves it out.

HTTP ?= $(shell $(PKG_CONFIG) --exists libmicrohttpd 2>/dev/null && echo yes)
ifeq ($(HTTP),yes)
FEATURES += -DHAVE_MICROHTTPD=1
CLI_LIBS += -lmicrohttpd
else
FEATURES += -DHAVE_MICROHTTPD=0
CLI_SOURCES := $(filter-out cli/serve/%,$(CLI_SOURCES))
endif

# `nettracectl record --listen` also needs wslay and GnuTLS; `make WEBSOCKET=no` leaves it out.
# Debian's wslay has no pkg-config file, so the linker is asked.
WEBSOCKET_LIBS := -lwslay -lgnutls
ifndef WEBSOCKET
WEBSOCKET := $(shell $(CC) $(LDFLAGS) -shared -x c /dev/null -o /dev/null $(WEBSOCKET_LIBS) 2>/dev/null \
	&& echo yes)
endif
ifeq ($(HTTP)$(WEBSOCKET),yesyes)
FEATURES += -DHAVE_WEBSOCKET=1
CLI_LIBS += $(WEBSOCKET_LIBS)
else
FEATURES += -DHAVE_WEBSOCKET=0
CLI_SOURCES := $(filter-out cli/browser/app.c cli/browser/websocket.c,$(CLI_SOURCES))
endif

# The assembler embeds the page, which the compiler's own list of dependencies misses.
$(foreach flavour,release sanitized fuzz,$(addprefix $(BUILD)/$(flavour)/cli/,format/page.o serve/html.o)): \
	$(wildcard cli/page/*)
