# Needs Slurm's headers. If they are not in a standard place, add CPPFLAGS=-I/opt/slurm/include.
PREFIX ?= /usr/local
PLUGINDIR ?= $(PREFIX)/lib/slurm
CFLAGS ?= -O2 -g
WARNINGS = -Wall -Wextra -Wno-unused-parameter -Werror

.PHONY: install clean

gavel.so: gavel.c
	$(CC) -std=c11 $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fPIC -shared $(LDFLAGS) -o $@ $<

install: gavel.so
	install -D -m 644 gavel.so "$(DESTDIR)$(PLUGINDIR)/gavel.so"

clean:
	rm -f gavel.so
