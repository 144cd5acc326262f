/* Builds files of cli/page/ into the program. mk/cli.mk lists the objects that do so. */
#pragma once

#define PAGE_FILE(name) ".incbin \"cli/page/" name "\"\n"
/* Defines a C string that holds one or more PAGE_FILE() in a row. */
#define EMBED(symbol, files)                                                                       \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection");              \
	extern const char(symbol)[] __attribute__((visibility("hidden")))
