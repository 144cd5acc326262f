# `nettracectl serve` is built where libmicrohttpd is installed; `make HTTP=no` leaves it out.

HTTP ?= $(shell $(PKG_CONFIG) --exists libmicrohttpd 2>/dev/null && echo yes)
ifeq ($(HTTP),yes)
FEATURES += -DHAVE_MICROHTTPD=1
CLI_LIBS += -lmicrohttpd
else
FEATURES += -DHAVE_MICROHTTPD=0
CLI_SOURCES := $(filter-out cli/serve/%,$(CLI_SOURCES))
endif

# The assembler embeds the page, which the compiler's own list of dependencies misses.
$(foreach flavour,release sanitized fuzz,$(addprefix $(BUILD)/$(flavour)/cli/,format/page.o serve/html.o)): \
	$(wildcard cli/page/*)
