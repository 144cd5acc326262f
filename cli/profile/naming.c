#include "cli/profile/naming.h"

#include "base/array.h"
#include "base/hash.h"
#include "cli/profile/application.h"
#include "cli/profile/missing_lines.h"
#include "cli/profile/symbol_folders.h"

/* The function at an address, or one of its chain of callees. */
struct link {
	uint32_t frame;
	bool is_certain;     /* it is in every stack that has the link before it */
	uint64_t definition; /* the same for all bodies of one method */
};

/* The links of one rough frame. */
struct chain {
	uint32_t first, count;
	uint32_t n_certain;   /* how many at its start are in every stack */
	bool proves_inlining; /* of a caller's callee, by being called in its place */
	bool is_nameless; /* it is not the application's, and its name is an offset in its module */
	bool is_expression; /* a compiled expression, which may be named after its request handler
			     */
};

struct naming {
	const struct view *view;
	const struct rough_frames *rough;
	struct profile *profile;
	struct application application;
	struct missing_lines missing;
	struct chain *chains; /* by rough frame */
	bool *in_work;	      /* by rough node: it is a marker of work, or was left out under one */
	struct link *links;
	size_t n_links, links_capacity;
	uint32_t max_inlined; /* in one stack, so that the deepest one still fits */
	struct buffer text;
};

static void naming_deinit(struct naming *naming)
{
	application_deinit(&naming->application);
	missing_lines_deinit(&naming->missing);
	free(naming->chains);
	free(naming->in_work);
	free(naming->links);
	buffer_deinit(&naming->text);
}

static const struct frame *callee_of(const struct naming *naming, const struct frame *frame)
{
	const struct view *view = naming->view;
	bool shows_inlined =
		view->keeps_inlined || view->lines || view->spelling == SPELLING_SOURCE;
	return shows_inlined && frame->location ? frame->location->callee : NULL;
}

/* The runtime calls these from any line: to cast, to throw, to initialise a type or to poll. */
static bool is_called_by_runtime(const struct function *function)
{
	static const char *const scopes[] = {
		"System.Runtime.CompilerServices.CastHelpers",
		"System.Runtime.CompilerServices.InitHelpers",
		"System.Runtime.CompilerServices.StaticsHelpers",
		"System.Runtime.CompilerServices.GenericsHelpers",
		"System.Runtime.CompilerServices.VirtualDispatchHelpers",
		"System.Runtime.CompilerServices.RuntimeHelpers",
		"Internal.Runtime.CompilerHelpers.ThrowHelpers",
		"System.Runtime.EH",
		"System.StubHelpers.StubHelpers",
		"System.SpanHelpers",
		"System.Buffer",
		"dynamicClass",
	};
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		if (!strcmp(function->scope, scopes[i]))
			return true;
	return !strcmp(function->name, ".cctor") || strstr(function->name, "PollGC");
}

static int add_link(struct naming *naming, const struct frame *frame, bool is_certain)
{
	const struct function *function = frame->function;
	struct buffer *text = &naming->text;
	if (naming->n_links >= naming->profile->max_items)
		return -E2BIG;
	buffer_clear(text);
	spelling_append_definition(text, function);
	uint64_t definition = hash_bytes(0, text->bytes, text->size);
	text->size = 0;
	spelling_append(text, function, naming->view->spelling);
	const struct profile_frame named = {
		.name = buffer_string(text),
		.module = function->module,
		.file = frame->location ? frame->location->file : "",
		.line = frame->location ? frame->location->line : 0,
		.kind = function->kind,
		.is_own = application_owns(&naming->application, frame),
	};
	if (text->failed || missing_lines_add(&naming->missing, frame, named.is_own) < 0 ||
	    ARRAY_RESERVE(naming->links, naming->links_capacity, naming->n_links + 1) < 0)
		return -ENOMEM;
	int r = profile_add_frame(naming->profile, &named);
	if (r >= 0)
		naming->links[naming->n_links++] = (struct link){ r, is_certain, definition };
	return MIN(r, 0);
}

static bool is_nameless(const struct naming *naming, const struct frame *frame)
{
	const struct function *function = frame->function;
	size_t length = strlen(function->module);
	return function->kind == FRAME_NATIVE &&
	       !strncmp(function->name, function->module, length) &&
	       !strncmp(function->name + length, "+0x", strlen("+0x")) &&
	       !application_owns(&naming->application, frame);
}

static int add_chain(struct naming *naming, const struct frame *frame, struct chain *chain)
{
	chain->first = naming->n_links;
	chain->is_nameless = frame && is_nameless(naming, frame);
	chain->is_expression =
		frame && strstr(frame->function->signature, "CompilerServices.Closure");
	chain->proves_inlining = frame && frame->function->kind == FRAME_MANAGED &&
				 !is_called_by_runtime(frame->function);
	for (bool is_certain = true; frame; frame = callee_of(naming, frame)) {
		int r = add_link(naming, frame, is_certain);
		if (r < 0)
			return r;
		chain->n_certain += is_certain && chain->n_certain == chain->count;
		chain->count++;
		is_certain = frame->location && frame->location->is_inlined;
	}
	return 0;
}

static int add_chains(struct naming *naming)
{
	const struct rough_frames *rough = naming->rough;
	struct symbol_folders *symbols = naming->view->symbols;
	int r = 0;
	for (size_t i = 0; i < rough->profile->n_frames && r == 0; i++) {
		const struct frame *frame = rough->find(rough->source, i);
		r = frame ? application_learn(&naming->application, frame) : 0;
	}
	for (size_t i = 0; i < rough->profile->n_frames && r == 0; i++) {
		const struct frame *frame = rough->find(rough->source, i);
		if (frame && symbols)
			r = symbol_folders_complete(symbols, &frame);
		if (r == 0)
			r = add_chain(naming, frame, &naming->chains[i]);
	}
	return r;
}

/* How many of the caller's links are in a stack whose next frame is `next`. */
static uint32_t count_proven(const struct naming *naming, const struct chain *caller,
			     const struct chain *next)
{
	uint32_t count = caller->n_certain;
	if (!next->proves_inlining || count == caller->count)
		return count;
	const struct link *links = &naming->links[caller->first];
	uint64_t called = naming->links[next->first].definition;
	/* A handler shows as called by its own method. */
	if (called == links[0].definition)
		return count;
	while (count < caller->count &&
	       (links[count].is_certain || links[count].definition != called))
		count++;
	return count;
}

/* A request handler that was not inlined would show twice, since its caller has its name too. */
static bool replaces_caller(const struct naming *naming, const struct chain *caller,
			    const struct chain *chain)
{
	const struct profile_frame *frames = naming->profile->frames;
	return caller->is_expression && !chain->is_expression && chain->count > 0 &&
	       !strcmp(frames[naming->links[caller->first].frame].name,
		       frames[naming->links[chain->first].frame].name);
}

/* For a rough frame that ends a stack, or whose callee does not replace it. */
static void note_if_inferred(struct naming *naming, const struct chain *chain)
{
	if (chain->is_expression)
		naming->profile->frames[naming->links[chain->first].frame].is_inferred = true;
}

/* `node` stands for the rough node's parent. Returns the node that stands for `rough`. */
static int add_calls(struct naming *naming, const struct profile_node *rough, int node)
{
	const struct profile_node *parent = &naming->rough->profile->nodes[rough->parent];
	const struct chain *chain = &naming->chains[rough->frame];
	const struct chain *caller = rough->parent == PROFILE_ROOT ? &(struct chain){ 0 }
								   : &naming->chains[parent->frame];
	struct profile *profile = naming->profile;
	uint32_t max_depth = parent->depth + naming->max_inlined;

	uint32_t n_proven = count_proven(naming, caller, chain);
	if (replaces_caller(naming, caller, chain))
		node = (int)profile->nodes[node].parent;
	else
		note_if_inferred(naming, caller);
	for (uint32_t i = caller->n_certain; i < n_proven && node >= 0; i++)
		if (profile->nodes[node].depth < max_depth)
			node = profile_add_node(profile, node,
						naming->links[caller->first + i].frame);
	for (uint32_t i = 0; i < chain->n_certain && node >= 0; i++)
		if (i == 0 || profile->nodes[node].depth <= max_depth)
			node = profile_add_node(profile, node,
						naming->links[chain->first + i].frame);
	return node;
}

static const struct profile_frame *first_frame(const struct naming *naming, uint32_t node)
{
	const struct chain *chain = &naming->chains[naming->rough->profile->nodes[node].frame];
	return node != PROFILE_ROOT && chain->count > 0
		       ? &naming->profile->frames[naming->links[chain->first].frame]
		       : NULL;
}

/* Call it for each rough node in turn. */
static bool folds_into_work(struct naming *naming, uint32_t index)
{
	const struct profile_node *node = &naming->rough->profile->nodes[index];
	const struct profile_frame *frame = first_frame(naming, index);
	if (naming->view->spelling != SPELLING_SOURCE || !frame)
		return false;
	bool folds = naming->in_work[node->parent] && naming->chains[node->frame].is_nameless;
	naming->in_work[index] = folds || profile_is_work(frame, first_frame(naming, node->parent));
	return folds;
}

int naming_apply(const struct view *view, const struct rough_frames *rough, struct profile *profile)
{
	const struct profile *source = rough->profile;
	_cleanup_free_ uint32_t *node_map = calloc(source->n_nodes, sizeof(*node_map));
	_cleanup_(naming_deinit) struct naming naming = {
		.view = view,
		.rough = rough,
		.profile = profile,
		.application.names = view->app,
		.chains = calloc(source->n_frames + 1, sizeof(*naming.chains)),
		.in_work = calloc(source->n_nodes, sizeof(*naming.in_work)),
	};
	int r = node_map && naming.chains && naming.in_work ? add_chains(&naming) : -ENOMEM;
	if (r < 0)
		return r;

	uint32_t deepest = 1; /* a view may add a marker at the end */
	for (size_t node = 1; node < source->n_nodes; node++)
		deepest = MAX(deepest, source->nodes[node].depth + 1);
	naming.max_inlined = PROFILE_MAX_DEPTH - MIN(deepest, PROFILE_MAX_DEPTH);
	for (size_t node = 1; node < source->n_nodes; node++) {
		r = (int)node_map[source->nodes[node].parent];
		if (!folds_into_work(&naming, node))
			r = add_calls(&naming, &source->nodes[node], r);
		if (r < 0)
			return r;
		node_map[node] = r;
	}
	for (size_t i = 0; i < source->n_states; i++)
		if (source->states[i].node != PROFILE_ROOT)
			note_if_inferred(
				&naming,
				&naming.chains[source->nodes[source->states[i].node].frame]);
	return profile_take_times(profile, source, node_map)
		       ?: missing_lines_explain(&naming.missing, view->symbols != NULL, profile);
}
