#include "daemon/eventpipe/client.h"

#include <stdlib.h>

struct eventpipe_client *eventpipe_client_new(const struct eventpipe_client *fields)
{
	struct eventpipe_client *client = malloc(sizeof(*client));
	if (!client)
		return NULL;
	*client = *fields;
	client->n_references = 1;
	TAILQ_INIT(&client->waiting_calls);
	return client;
}

struct eventpipe_client *eventpipe_client_ref(struct eventpipe_client *client)
{
	client->n_references++;
	return client;
}

void eventpipe_client_unref(struct eventpipe_client *client)
{
	if (--client->n_references > 0)
		return;
	client->release(client->owner);
	free(client);
}
