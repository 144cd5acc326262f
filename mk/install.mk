# Installing and packaging. `make install` writes nothing outside $(DESTDIR)$(PREFIX).

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
DOCDIR ?= $(DATADIR)/doc/nettraced
MANDIR ?= $(DATADIR)/man
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions

SCDOC ?= scdoc
MAN_PAGES := $(patsubst %.scd,$(BUILD)/%,$(wildcard man/*.scd))
DEB_ARCH := $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(ARCH)))
DEB := $(BUILD)/nettraced_$(VERSION)_$(DEB_ARCH).deb
DEB_MAINTAINER ?= The nettraced authors <maintainers@nettraced.invalid>
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)

# Calls $(1) with the mode, the source and the destination of each file.
define for_each_installed
$(call $(1),755,$(BUILD)/nettraced,$(BINDIR)/nettraced)
$(call $(1),755,$(BUILD)/nettracectl,$(BINDIR)/nettracectl)
$(call $(1),644,systemd/nettraced.service.in,$(UNITDIR)/nettraced.service)
$(call $(1),644,systemd/nettraced-serve.service.in,$(UNITDIR)/nettraced-serve.service)
$(call $(1),644,systemd/nettraced.socket,$(UNITDIR)/nettraced.socket)
$(call $(1),644,systemd/sysusers.conf,$(SYSUSERSDIR)/nettraced.conf)
$(call $(1),644,systemd/nettraced.conf,$(DOCDIR)/examples/nettraced.conf)
$(call $(1),644,$(BUILD)/man/nettracectl.1,$(MANDIR)/man1/nettracectl.1)
$(call $(1),644,$(BUILD)/man/nettraced.conf.5,$(MANDIR)/man5/nettraced.conf.5)
$(call $(1),644,$(BUILD)/man/nettraced.8,$(MANDIR)/man8/nettraced.8)
$(call $(1),644,packaging/completion/nettraced.bash,$(COMPLETIONDIR)/nettraced)
$(call $(1),644,packaging/completion/nettracectl.bash,$(COMPLETIONDIR)/nettracectl)
endef

# In a unit's command line, a space is written \x20 and a percent sign %%. sed needs its own escapes.
UNIT_BINDIR = $$(printf %s "$(BINDIR)" | sed 's/%/%%/g; s/ /\\x20/g; s/[\\&|]/\\&/g')
install_file = install -D -m $(1) $(2) "$(DESTDIR)$(3)" \
	$(if $(filter %.in,$(2)),&& sed -i "s|@BINDIR@|$(UNIT_BINDIR)|" "$(DESTDIR)$(3)")
remove_file = rm -f "$(DESTDIR)$(3)"

.PHONY: man install uninstall deb check-kernel
man: $(MAN_PAGES)

$(BUILD)/man/%: man/%.scd
	@mkdir -p $(@D)
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) $(SCDOC) <$< >$@

install: all man
	$(call for_each_installed,install_file)
ifeq ($(DESTDIR),)
	@echo "To start the service: systemd-sysusers && systemctl enable --now nettraced"
endif

uninstall:
	$(call for_each_installed,remove_file)
	rmdir "$(DESTDIR)$(DOCDIR)/examples" "$(DESTDIR)$(DOCDIR)" 2>/dev/null || true

# Packages the programs that `make` built, which are the ones that the tests ran.
deb: $(DEB)
$(DEB): $(BUILD)/nettraced $(BUILD)/nettracectl $(MAN_PAGES) mk/install.mk \
		$(shell find systemd packaging docs -type f)
	rm -rf $(BUILD)/package $(BUILD)/nettraced_*.deb
	mkdir -p $(BUILD)/package
	cp -r packaging/debian $(BUILD)/package/
	sed -i -e 's|@VERSION@|$(VERSION)|' -e 's|@MAINTAINER@|$(DEB_MAINTAINER)|' \
		-e "s|@DATE@|$$(date -uR -d @$(SOURCE_DATE_EPOCH))|" \
		$(BUILD)/package/debian/changelog $(BUILD)/package/debian/control
	cd $(BUILD)/package && SOURCE_TREE="$(CURDIR)" BUILD="$(BUILD)" CC="$(CC)" SYSROOT="$(SYSROOT)" \
		MAKEFLAGS= DEB_RULES_REQUIRES_ROOT=no dpkg-architecture -a $(DEB_ARCH) -c debian/rules binary

# Boots Debian's stock kernel under QEMU, which takes minutes.
check-kernel:
	@scripts/install-packages build check full
	@scripts/with-dotnet /usr/bin/python3 -m pytest --verbose tests/system/deploy/test_kernel.py
	@$(HAND_BACK)
