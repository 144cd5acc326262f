#include "cli/commands/page_file.h"

#include "base/log.h"
#include "cli/format/formats.h"
#include "cli/io/terminal.h"

int page_file_open(struct output *output, const struct arguments *arguments,
		   struct problem *problem)
{
	const struct format *html = format_named("html");
	const struct repeated_argument *names = &arguments->outputs;
	if (names->count == 0)
		return 0;
	if (names->count > 1 || format_of_file(names->values[0]) != html)
		return problem_fail(problem, -EINVAL,
				    "-o wants one file whose name ends in %s; 'nettracectl dump' "
				    "writes the other formats",
				    html->extension);
	terminal_catch_interrupts(INTERRUPT_ABORTS);
	return output_open(output, names->values[0], html->extension, problem);
}

int page_file_write(struct output *output, int rendered, const struct buffer *page,
		    struct problem *problem)
{
	if (rendered == -ENOMEM)
		return problem_no_memory(problem);
	if (rendered < 0)
		return problem_fail(problem, rendered,
				    "%s would be too large; take a shorter range", output->name);
	int r = output_write(output, page->bytes, page->size, problem)
			?: output_commit(output, problem);
	if (r == 0)
		log_info("wrote %s (%s)", output->name, units_size(output->size).text);
	return r;
}
