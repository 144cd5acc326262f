# The BPF object is embedded in the daemon as a libbpf skeleton.

SKELETON := $(BUILD)/generated/nettraced.skel.h
GENERATED += $(SKELETON)
BPF_FLAGS = -target bpf -mcpu=v3 -DBPF_HOST_$(ARCH) -std=gnu17 -O2 -g -I. -ffile-prefix-map=$(CURDIR)=. \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch) -Wall -Werror

$(BUILD)/bpf/nettraced.bpf.o: bpf/nettraced.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/bpf/nettraced.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name nettraced_bpf >$@
