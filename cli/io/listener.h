/* The address of --listen, and the socket that listens there. */
#pragma once

#include "cli/io/problem.h"

#include <netdb.h>
#include <stdbool.h>

struct listener_address {
	struct sockaddr_storage storage;
	socklen_t size;
};

struct listener_name {
	char text[NI_MAXHOST + NI_MAXSERV + sizeof("[]:")];
};

/* Copies the host out of "host:port" or "[host]:port", and returns what follows it. */
const char *listener_split_host(const char *text, char host[NI_MAXHOST]);
/* Takes an IP address or "localhost", and a port. With no host before the colon, it is `bare`. */
bool listener_parse(struct listener_address *address, const char *text, const char *bare);
bool listener_is_loopback(const struct listener_address *address);
/* Returns a descriptor that does not block. `typed` is the address as the user gave it. */
int listener_open(const struct listener_address *address, const char *typed, int backlog,
		  struct problem *problem);
/* "127.0.0.1:9780" or "[::1]:9780", with the port that the kernel chose for a 0. */
struct listener_name listener_name(int fd);
