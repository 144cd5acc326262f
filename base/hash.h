/* Fast 64-bit hashes, the same in every run. They are not meant to resist forgery. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019;
	return hash ^ (hash >> 29);
}

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	const uint8_t *at = bytes;
	uint64_t word;
	hash = hash_mix(hash, size);
	for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = hash_mix(hash_mix(hash, word), 0);
	}
	for (word = 0; size > 0; size--)
		word = word << 8 | *at++;
	return hash_mix(hash_mix(hash, word), 0);
}

static inline uint64_t hash_string(uint64_t hash, const char *text)
{
	return hash_bytes(hash, text, strlen(text));
}
