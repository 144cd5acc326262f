#include "daemon/unwind/walk.h"

#include "daemon/arch/arch.h"
#include "daemon/unwind/work_markers.h"

#define MAX_STEPS (2 * STACK_MAX_FRAMES) /* a step may add no frame */
#define STUB_SEARCH_WORDS 8		 /* a stub pushes a few registers at most */
#define FUNCTION_SEARCH_WORDS 64	 /* for a function that never returns */

#define FIRST_FRAME_SLACK_BYTES 16 /* from aligning the stack */

#define PREFETCHED_PER_STEP 384 /* bytes: a little more than a usual frame */
#define CACHE_LINE_BYTES 64

#define FP_BIT REGISTER_BIT(REGISTER_FP)
#define SECOND_BASE_BIT REGISTER_BIT(REGISTER_SECOND_BASE)
#define LINK_BIT REGISTER_BIT(REGISTER_RETURN_ADDRESS)
#define ALWAYS_KNOWN (REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP))

struct walk {
	struct steps *steps;
	const struct unwind_input *input;
	struct registers registers;
	register_set known;
	bool is_return; /* whether the pc is a return address */
	/* With a link register, a frame record does not show where its frame ends: sp may be
	 * higher. */
	bool sp_is_bound;
	uint64_t fp_read_at; /* where the last step read fp from, or 0 if it kept the value */
	struct stack_matcher *matcher;
};

/* The frame that the walk has just left. */
struct callee {
	const struct frame *frame;
	struct code_address address;
	uint64_t fp;
};

static inline bool read_stack(const struct walk *walk, uint64_t address, uint64_t *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(walk->input->windows); i++) {
		const struct stack_window *window = &walk->input->windows[i];
		uint64_t offset = address - window->address;
		if (offset < window->size && window->size - offset >= sizeof(*word)) {
			memcpy(word, window->bytes + offset, sizeof(*word));
			return true;
		}
	}
	return false;
}

static int read_stack_memory(void *walk, uint64_t address, void *out, size_t size)
{
	uint64_t word;
	if (size != sizeof(word) || !read_stack(walk, address, &word))
		return -EFAULT;
	memcpy(out, &word, sizeof(word));
	return 0;
}

static inline bool read_return_address(const struct walk *walk, uint64_t place, uint64_t *pc)
{
	const struct thread_reading *reading = &walk->input->reading;
	if (place == reading->hijacked_location && place)
		*pc = reading->hijacked_return;
	else if (!read_stack(walk, place, pc))
		return false;
	*pc = strip_return_address(*pc);
	return true;
}

static bool is_return_address(struct walk *walk, uint64_t word)
{
	return steps_is_return_address(walk->steps, word, walk->input->time_ns);
}

/* A hijacked method's epilog may already have loaded the runtime's address, which follows no call.
 */
static uint64_t read_link_register(struct walk *walk)
{
	const struct thread_reading *reading = &walk->input->reading;
	uint64_t pc = strip_return_address(walk->registers.values[REGISTER_RETURN_ADDRESS]);
	bool has_popped_hijack = reading->hijacked_location &&
				 reading->hijacked_location < walk->registers.values[REGISTER_SP];
	return has_popped_hijack && !is_return_address(walk, pc)
		       ? strip_return_address(reading->hijacked_return)
		       : pc;
}

static inline void restore(struct walk *walk, enum register_number number,
			   const struct frame_rule *rule, uint64_t cfa, int16_t place)
{
	uint64_t value, address = frame_rule_address(rule, cfa, place);
	if (place == PLACE_UNCHANGED)
		return;
	if (place != PLACE_LOST && read_stack(walk, address, &value)) {
		walk->registers.values[number] = value;
		walk->known |= REGISTER_BIT(number);
	} else if (address >= walk->registers.values[REGISTER_SP]) {
		/* A saved value below the stack pointer has already been popped back. */
		walk->known &= ~REGISTER_BIT(number);
	}
}

static inline void return_to(struct walk *walk, uint64_t pc, uint64_t sp)
{
	walk->registers.values[REGISTER_PC] = pc;
	walk->registers.values[REGISTER_SP] = sp;
	walk->known &= ALWAYS_KNOWN | FP_BIT | SECOND_BASE_BIT;
	walk->is_return = true;
	walk->sp_is_bound = false;
}

/* Without an exact sp, a function is taken to keep fp at its frame record, as nearly all do. */
static inline bool find_cfa(const struct walk *walk, const struct frame_rule *rule, uint64_t *cfa)
{
	const __u64 *values = walk->registers.values;
	if (HAS_LINK_REGISTER && walk->sp_is_bound && rule->cfa_base == REGISTER_SP) {
		*cfa = values[REGISTER_FP] - frame_rule_address(rule, 0, rule->fp_place);
		return walk->known & FP_BIT && rule->fp_place != PLACE_UNCHANGED &&
		       rule->fp_place != PLACE_LOST;
	}
	*cfa = values[rule->cfa_base] + (uint64_t)(int64_t)rule->cfa_offset;
	return walk->known & REGISTER_BIT(rule->cfa_base);
}

/* Each way of stepping returns UNWIND_COMPLETE if it succeeded, and otherwise changes nothing. */
static inline __attribute__((always_inline)) enum unwind_stop
step_by_rule(struct walk *walk, const struct frame_rule *rule)
{
	uint64_t cfa, pc;
	if (!find_cfa(walk, rule, &cfa))
		return UNWIND_NO_RULE;
	/* A leaf that keeps its return address in the link register may have no frame at all. */
	bool is_leaf = HAS_LINK_REGISTER && rule->return_place == PLACE_UNCHANGED;
	if (is_leaf && !(walk->known & LINK_BIT))
		return UNWIND_NO_RULE;
	if (is_leaf ? cfa < walk->registers.values[REGISTER_SP]
		    : cfa <= walk->registers.values[REGISTER_SP])
		return UNWIND_BAD_FRAME;
	if (is_leaf)
		pc = read_link_register(walk);
	else if (!read_return_address(walk, frame_rule_address(rule, cfa, rule->return_place), &pc))
		return UNWIND_BEYOND_COPY;
	if (!steps_can_be_code(pc) || (rule->kind == RULE_INFERRED && !is_return_address(walk, pc)))
		return UNWIND_BAD_FRAME;

	restore(walk, REGISTER_FP, rule, cfa, rule->fp_place);
	restore(walk, REGISTER_SECOND_BASE, rule, cfa, rule->second_base_place);
	return_to(walk, pc, cfa);
	return UNWIND_COMPLETE;
}

static enum unwind_stop step_by_cfi(struct walk *walk)
{
	struct code_address address = { walk->registers.values[REGISTER_PC], walk->is_return };
	struct target_memory stack = { read_stack_memory, walk };
	struct registers registers = walk->registers;
	register_set known = walk->known;
	struct native_code code;

	if (!native_view_find(walk->steps->natives, code_address_inside(address),
			      walk->input->time_ns, &code) ||
	    !code.rule || (walk->sp_is_bound && code.rule->base == REGISTER_SP))
		return UNWIND_NO_RULE;
	int r = cfi_step(code.rule, &stack, &registers, &known);
	if (r < 0)
		return r == -EFAULT ? UNWIND_BEYOND_COPY : UNWIND_NO_RULE;
	registers.values[REGISTER_PC] = strip_return_address(registers.values[REGISTER_PC]);
	if (!(known & REGISTER_BIT(REGISTER_PC)) ||
	    !steps_can_be_code(registers.values[REGISTER_PC]) ||
	    (!code.rule->signal_frame &&
	     registers.values[REGISTER_SP] < walk->registers.values[REGISTER_SP]))
		return UNWIND_BAD_FRAME;

	walk->registers = registers;
	walk->known = HAS_LINK_REGISTER ? known & ~LINK_BIT : known;
	walk->sp_is_bound = false;
	/* To handle a fault, the runtime fakes a call from the faulting instruction. */
	walk->is_return = !code.rule->signal_frame &&
			  (HAS_LINK_REGISTER ||
			   code.rule->saved[REGISTER_RETURN_ADDRESS].offset >= -RED_ZONE_BYTES);
	return UNWIND_COMPLETE;
}

/* Steps to an instruction that was interrupted, whose registers are at these offsets from sp. */
static enum unwind_stop step_to_context(struct walk *walk, size_t pc_at, size_t sp_at, size_t fp_at)
{
	__u64 *values = walk->registers.values;
	uint64_t base = values[REGISTER_SP], pc, sp, fp;

	if (walk->sp_is_bound)
		return UNWIND_NO_RULE;
	if (!read_stack(walk, base + pc_at, &pc) || !read_stack(walk, base + sp_at, &sp) ||
	    !read_stack(walk, base + fp_at, &fp))
		return UNWIND_BEYOND_COPY;
	if (!steps_can_be_code(pc))
		return UNWIND_BAD_FRAME;
	values[REGISTER_PC] = pc;
	values[REGISTER_SP] = sp;
	values[REGISTER_FP] = fp;
	walk->known = ALWAYS_KNOWN | FP_BIT;
	walk->is_return = false;
	return UNWIND_COMPLETE;
}

/* The interrupted code may have had its return address in a register: see step_out_of_fault(). */
static enum unwind_stop step_out_of_signal(struct walk *walk)
{
	static const enum register_number wanted[] = { REGISTER_RETURN_ADDRESS,
						       REGISTER_SECOND_ARGUMENT };
	uint64_t context = walk->registers.values[REGISTER_SP], value;

	enum unwind_stop stop =
		step_to_context(walk, SIGNAL_CONTEXT_PC, SIGNAL_CONTEXT_SP, SIGNAL_CONTEXT_FP);
	for (size_t i = 0; HAS_LINK_REGISTER && stop == UNWIND_COMPLETE && i < ARRAY_SIZE(wanted);
	     i++)
		if (read_stack(walk, context + SIGNAL_CONTEXT(wanted[i]), &value)) {
			walk->registers.values[wanted[i]] = value;
			walk->known |= REGISTER_BIT(wanted[i]);
		}
	return stop;
}

static enum unwind_stop step_out_of_fault(struct walk *walk, const struct frame_rule *rule)
{
	__u64 *values = walk->registers.values;

	if (!HAS_LINK_REGISTER)
		return step_to_context(walk, rule->cfa_offset, rule->cfa_offset + 8,
				       rule->cfa_offset + 16);
	if (rule->return_place != PLACE_SECOND_ARGUMENT) {
		enum unwind_stop stop = step_by_rule(walk, rule);
		walk->is_return &= stop != UNWIND_COMPLETE;
		return stop;
	}
	if (!(walk->known & REGISTER_BIT(REGISTER_SECOND_ARGUMENT)) ||
	    !steps_can_be_code(values[REGISTER_SECOND_ARGUMENT]))
		return UNWIND_NO_RULE;
	values[REGISTER_PC] = values[REGISTER_SECOND_ARGUMENT];
	values[REGISTER_SP] += (uint64_t)rule->cfa_offset;
	walk->known &= ~REGISTER_BIT(REGISTER_SECOND_ARGUMENT);
	return UNWIND_COMPLETE;
}

/* For a rule that is sure of the caller's pc and fp, but not of its sp. */
static bool step_by_guess(struct walk *walk, const struct frame_rule *rule)
{
	if (step_by_rule(walk, rule) != UNWIND_COMPLETE)
		return false;
	walk->sp_is_bound = HAS_LINK_REGISTER;
	return true;
}

/*
 * Takes the first return address in the words from `place` on. With a link register, its place
 * says nothing of the caller's sp, so there is no search.
 */
static bool step_by_search(struct walk *walk, uint64_t place, unsigned n_words)
{
	uint64_t word;
	if (HAS_LINK_REGISTER)
		return false;
	for (; n_words > 0 && read_return_address(walk, place, &word); n_words--) {
		place += sizeof(word);
		if (is_return_address(walk, word)) {
			return_to(walk, word, place);
			return true;
		}
	}
	return false;
}

static bool step_out_of_stub(struct walk *walk)
{
	static const struct frame_rule frameless = { .kind = RULE_INFERRED,
						     .cfa_base = REGISTER_SP };
	return HAS_LINK_REGISTER ? step_by_guess(walk, &frameless)
				 : step_by_search(walk, walk->registers.values[REGISTER_SP], 1);
}

static bool step_to_transition(struct walk *walk)
{
	struct target_memory stack = { read_stack_memory, walk };
	uint64_t frame = walk->input->reading.frame;
	struct transition transition;

	if (runtime_set_read_transition(walk->steps->runtimes, &stack, frame, &transition) < 0 ||
	    transition.sp <= walk->registers.values[REGISTER_SP] || transition.sp > frame ||
	    !is_return_address(walk, transition.pc))
		return false;
	walk->registers.values[REGISTER_FP] = transition.fp;
	walk->known = ALWAYS_KNOWN | FP_BIT;
	return_to(walk, transition.pc, transition.sp);
	return true;
}

/* Resumes the walk at some ancestor, without knowing how many frames lie in between. */
static bool skip_frames(struct walk *walk)
{
	return step_to_transition(walk) || step_by_guess(walk, &FRAME_POINTER_RULE);
}

/* Searches the stack for the caller of native code whose rule is missing or has failed. */
static enum unwind_stop step_by_other_means(struct walk *walk, const struct step *step,
					    enum unwind_stop stop)
{
	const __u64 *values = walk->registers.values;

	/* Frames of JIT code are large and hold stale return addresses, so are not searched. */
	if (step->frame->function->kind != FRAME_NATIVE)
		return stop;
	if (step->rule.kind == RULE_EXACT &&
	    (stop != UNWIND_BAD_FRAME ||
	     !runtime_set_owner(walk->steps->runtimes, values[REGISTER_PC])))
		return stop;
	return step_by_search(walk, values[REGISTER_SP],
			      walk->is_return ? FUNCTION_SEARCH_WORDS : STUB_SEARCH_WORDS)
		       ? UNWIND_COMPLETE
		       : stop;
}

/* Whether the rule gave the caller's pc, sp and fp from sp, fp and this frame's words alone. */
static inline bool is_repeatable(const struct frame_rule *rule, uint64_t frame_size)
{
	const int word = sizeof(uint64_t);
	int usual_place = HAS_LINK_REGISTER ? rule->fp_place + word : -word;
	return rule->kind == RULE_EXACT && rule->return_place == usual_place && usual_place < 0 &&
	       frame_size >= (uint64_t)word &&
	       (rule->cfa_base == REGISTER_SP || rule->cfa_base == REGISTER_FP) &&
	       (rule->fp_place == PLACE_UNCHANGED ||
		(rule->fp_place <= -word && frame_size >= (uint64_t)-rule->fp_place));
}

static inline enum unwind_stop step_out(struct walk *walk, const struct step *step)
{
	const __u64 *values = walk->registers.values;
	enum unwind_stop stop = UNWIND_NO_RULE;
	uint64_t sp = values[REGISTER_SP];
	bool had_exact_sp = !HAS_LINK_REGISTER || !walk->sp_is_bound;

	if (step->rule.kind == RULE_EXACT || step->rule.kind == RULE_INFERRED)
		stop = step_by_rule(walk, &step->rule);
	if (stop == UNWIND_COMPLETE && had_exact_sp &&
	    is_repeatable(&step->rule, values[REGISTER_SP] - sp)) {
		walk->fp_read_at =
			step->rule.fp_place ? values[REGISTER_SP] + step->rule.fp_place : 0;
		return stop;
	}

	matcher_forget(walk->matcher);
	if (step->rule.kind == RULE_CFI)
		return step_by_cfi(walk);
	if (step->rule.kind == RULE_SIGNAL)
		return step_out_of_signal(walk);
	if (step->rule.kind == RULE_FAULT)
		return step_out_of_fault(walk, &step->rule);
	return stop == UNWIND_COMPLETE ? stop : step_by_other_means(walk, step, stop);
}

/* A new thread starts in the middle of clone(), where the unwind data is its parent's. */
static bool is_starting_thread(const struct walk *walk, const struct step *step)
{
	return !walk->is_return && walk->registers.values[REGISTER_RESULT] == 0 &&
	       step->frame->function->kind == FRAME_NATIVE &&
	       strstr(step->frame->function->name, "clone");
}

/* musl's start-up code only jumps, so the first function to save the link register saves a zero. */
static bool is_first_frame(const struct walk *walk, const struct step *step)
{
	const struct stack_window *window = &walk->input->windows[walk->input->windows[1].size > 0];
	const struct frame_rule *rule = &step->rule;
	uint64_t cfa, pc;
	return HAS_LINK_REGISTER && rule->kind == RULE_INFERRED && rule->return_place < 0 &&
	       find_cfa(walk, rule, &cfa) &&
	       window->address + window->size - cfa <= FIRST_FRAME_SLACK_BYTES &&
	       read_stack(walk, frame_rule_address(rule, cfa, rule->return_place), &pc) && pc == 0;
}

/*
 * A method calls its own finally handlers, which is no recursion. Unlike a new call of the method,
 * a handler works with the frame pointer of its caller.
 */
static inline bool called_its_handler(const struct walk *walk, const struct step *step,
				      const struct callee *callee)
{
	uint64_t fp = walk->registers.values[REGISTER_FP], sp = walk->registers.values[REGISTER_SP];
	return fp == callee->fp && callee->address.is_return &&
	       (step->rule.cfa_base == REGISTER_FP || fp - sp < (uint64_t)step->rule.cfa_offset) &&
	       step->frame->function == callee->frame->function;
}

static void append_unknown(struct walk_result *result)
{
	const struct frame *unknown = frame_marker(MARKER_UNKNOWN);
	if (result->n_frames == 0 || result->frames[result->n_frames - 1] != unknown)
		result->frames[result->n_frames++] = unknown;
}

static bool pass_unknown_code(struct walk *walk, const struct step *step, uint64_t callee_pc,
			      struct walk_result *result)
{
	uint64_t sp = walk->registers.values[REGISTER_SP];
	bool is_code = !walk->is_return || step->flags & STEP_MANAGED_HEAP;

	matcher_forget(walk->matcher);
	/* Stubs push extra words before they jump to some helpers, whose tables leave those out. */
	if (!is_code && runtime_set_owner(walk->steps->runtimes, callee_pc) &&
	    step_by_search(walk, sp, STUB_SEARCH_WORDS))
		return true;
	/* A thread that is Managed is most likely in a stub, which has its caller at the top. */
	bool may_be_stub = !walk->is_return && (step->flags & STEP_MANAGED_HEAP ||
						walk->input->reading.type == SAMPLE_TYPE_MANAGED);
	bool passed = (may_be_stub && step_out_of_stub(walk)) || skip_frames(walk);
	if (passed || is_code)
		append_unknown(result);
	return passed;
}

/* Returns whether the walk is complete: this is the root, or the rest was as in the last stack. */
static inline bool match_last_stack(struct walk *walk, const struct step *step,
				    const struct frame *added, const struct frame *marker,
				    struct walk_result *result)
{
	const __u64 *values = walk->registers.values;
	struct stack_matcher *matcher = walk->matcher;
	const struct frame_state here = { values[REGISTER_PC],
					  values[REGISTER_SP],
					  values[REGISTER_FP],
					  walk->fp_read_at,
					  added,
					  marker };

	if (!walk->is_return || !(walk->known & FP_BIT) || step->last_batch == 0 ||
	    walk->input->reading.hijacked_location || (HAS_LINK_REGISTER && walk->sp_is_bound)) {
		matcher_forget(matcher);
	} else if (matcher_add(matcher, &here, walk->input->windows, result->frames,
			       &result->n_frames)) {
		result->root_sp = matcher->last_stack->states[0].sp;
		return true;
	}
	if (step->rule.kind != RULE_OUTERMOST)
		return false;
	result->root_sp = walk->is_return ? here.sp : 0;
	matcher_finish(matcher);
	return true;
}

/*
 * Loads the next sample into the CPU's cache, a little at each step. Asking for all of it at once
 * would stall until most of it had arrived.
 */
static inline size_t prefetch_next(const struct unwind_input *input, size_t done)
{
	size_t end = MIN(done + PREFETCHED_PER_STEP, input->next_size);
	for (; done < end; done += CACHE_LINE_BYTES)
		__builtin_prefetch(input->next_bytes + done);
	return done;
}

enum unwind_stop walk_stack(struct steps *steps, struct last_stack *last_stack,
			    const struct unwind_input *input, struct walk_result *result)
{
	struct stack_matcher matcher; /* not zeroed, as it is large */
	struct walk walk = { steps, input, *input->registers, .known = ALL_REGISTERS,
			     .matcher = &matcher };
	const __u64 *values = walk.registers.values;
	struct callee callee = { 0 };
	size_t prefetched = 0;

	if (!steps_can_be_code(values[REGISTER_PC]))
		return UNWIND_UNKNOWN_CODE;
	steps_start_sample(steps, input->time_ns);
	matcher_start(&matcher, last_stack, steps->batch);
	matcher_prefetch(&matcher, &input->windows[0]);
	for (unsigned n_steps = 0; n_steps < MAX_STEPS && result->n_frames < STACK_MAX_FRAMES;
	     n_steps++) {
		struct code_address address = { values[REGISTER_PC], walk.is_return };
		struct step step = *steps_find(steps, address, input->time_ns);
		prefetched = prefetch_next(input, prefetched);

		/* If no call precedes a return address, the code there has been replaced. */
		if (step.flags & STEP_FREEABLE && address.is_return &&
		    !is_return_address(&walk, address.pc))
			step.frame = NULL;
		if (!step.frame) {
			result->saw_freed_code |= step.flags & STEP_MANAGED_HEAP;
			result->saw_too_new_code |= step.flags & STEP_TOO_NEW;
			if (!pass_unknown_code(&walk, &step, callee.address.pc, result))
				return UNWIND_UNKNOWN_CODE;
			callee = (struct callee){ 0 };
			continue;
		}

		const struct frame *added = NULL, *marker = NULL;
		if (!called_its_handler(&walk, &step, &callee))
			result->frames[result->n_frames++] = added = step.frame;
		if (step.work && result->n_frames < STACK_MAX_FRAMES)
			result->frames[result->n_frames++] = marker = work_marker(step.work);
		if (match_last_stack(&walk, &step, added, marker, result))
			return UNWIND_COMPLETE;
		/* Its link register is still its parent's, and would lead into frames that it
		 * lacks. */
		if (HAS_LINK_REGISTER && n_steps == 0 &&
		    is_new_thread(&steps->pages->memory, &walk.registers))
			return UNWIND_COMPLETE;
		callee = (struct callee){ step.frame, address, values[REGISTER_FP] };
		enum unwind_stop stop = step_out(&walk, &step);
		if (stop == UNWIND_COMPLETE)
			continue;
		if (is_starting_thread(&walk, &step) || is_first_frame(&walk, &step))
			return UNWIND_COMPLETE;
		if (result->n_frames == STACK_MAX_FRAMES || !skip_frames(&walk))
			return stop;
		append_unknown(result);
	}
	return UNWIND_TOO_DEEP;
}
