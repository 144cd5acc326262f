# The BPF object is embedded in the daemon as a libbpf skeleton.

SKELETON := $(BUILD)/generated/nettraced.skel.h
GENERATED += $(SKELETON)
# Ubuntu's bpftool is a wrapper, which fails unless the tools of the running kernel are installed.
# Those of any other kernel will do.
BPFTOOL_CANDIDATES ?= bpftool /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool
BPFTOOL ?= $(or $(shell for tool in $(BPFTOOL_CANDIDATES); do \
		$$tool version >/dev/null 2>&1 && echo $$tool && break; done), \
	$(error no bpftool works here: install bpftool, or linux-tools-generic on Ubuntu))
BPF_FLAGS = -target bpf -mcpu=v3 -DTRACED_CPU_$(ARCH) -std=gnu17 -O2 -g -I. -ffile-prefix-map=$(CURDIR)=. \
	$(addprefix --sysroot=,$(SYSROOT)) -idirafter $(SYSROOT)/usr/include/$(ARCH)-linux-gnu -Wall -Werror

$(BUILD)/bpf/nettraced.bpf.o: bpf/nettraced.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/bpf/nettraced.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name nettraced_bpf >$@
