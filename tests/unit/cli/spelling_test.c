/* test_ctl_spelling.py has the common names, from real compilers. These are the rare and the
 * broken. */
#include "cli/profile/spelling.h"
#include "tests/unit/support/unit.h"

static const struct {
	const char *scope, *name, *source;
} names[] = {
	{ "Shop.Cart+<TotalAsync>d__4", "MoveNext", "Shop.Cart.TotalAsync" },
	{ "Shop.Cart+<Rows>d__4", "System.IDisposable.Dispose", "Shop.Cart.Rows.Dispose" },
	{ "Shop.Cart+<Rows>d__4", "<>m__Finally1", "Shop.Cart.Rows" },
	{ "Shop.Cart+<Rows>d__4", ".ctor", "Shop.Cart.Rows.new" },
	{ "Shop.Cart+<System-Collections-Generic-IEnumerable<A-B>-GetEnumerator>d__2", "MoveNext",
	  "Shop.Cart.GetEnumerator" },
	{ "Shop.Cart", "System.Collections.Generic.IEnumerable<A.B>.GetEnumerator",
	  "Shop.Cart.GetEnumerator" },
	{ "Shop.Cart+<>c", ".cctor", "Shop.Cart.closure" },
	{ "Shop.Cart+<>c", "<.ctor>b__0_11", "Shop.Cart.Cart.lambda#12" },
	{ "Shop.Cart+<>c+<<-cctor>b__0_0>d", "MoveNext", "Shop.Cart.Cart (static).lambda#1" },
	{ "Shop.Cart+<>c__3`1[System.Int32]", "<Sum>b__3_0", "Shop.Cart.Sum.lambda#1" },
	{ "Shop.Row", "<Clone>$", "Shop.Row.Clone" },
	{ "Shop.<Cart>F96271C0__Hidden", "Go", "Shop.Hidden.Go" },
	{ "Program", "<Main>", "Program.Main" },
	{ "A.Outer`1+Inner`1[System.Int32,System.ValueTuple`2[System.__Canon,A.B]]", "Go",
	  "A.Outer<int>.Inner<ValueTuple>.Go" },
	{ "A.Builder`1+Box`1[System.__Canon,Shop.Cart+<TotalAsync>d__4]", "MoveNext",
	  "A.Builder<T>.Box<T>.MoveNext" },
	{ "A.List`1", "Add", "A.List<T>.Add" },
	{ "Made.A\\,\\[B\\]+Nested", "Call", "Made.A,[B].Nested.Call" },
	{ "dynamicClass", "a.b <c", "dynamicClass.a.b <c" },
	{ "Shop.Cart+Pipe #1 stage #2 at line 12@12-1", "Invoke", "Shop.Cart.lambda" },
	{ "<StartupCode$App>.$Program", "main@", "Program.main" },
	{ "<StartupCode$App>.$Till+Open@35", "System.IDisposable.Dispose", "Till.Open.Dispose" },
	{ "Shop.Cart", "|Even|Odd|", "Shop.Cart.|Even|Odd|" },
	{ "A`99999999999", "<open", "A`99999999999.<open" },
};

static const char *spell(struct buffer *out, struct function function, enum spelling spelling)
{
	buffer_clear(out);
	spelling_append(out, &function, spelling);
	return buffer_string(out);
}

static struct function managed(const char *scope, const char *name, const char *signature)
{
	return (struct function){
		.module = "M", .scope = scope, .name = name, .signature = signature
	};
}

START_TEST(a_name_reads_as_in_its_source)
{
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	struct function function = managed(names[_i].scope, names[_i].name, "void  ()");
	ck_assert_str_eq(spell(&out, function, SPELLING_SOURCE), names[_i].source);
}

START_TEST(native_aot_closures_of_fsharp_lose_their_lines)
{
	static const char *const cases[][3] = {
		{ "Shop.Cart.fetch`13`1", "Invoke", "Shop.Cart.fetch" },
		{ "Seq.map`12[System.Int32]", "DoMoveNext", "Seq.map.DoMoveNext" },
		{ "A.List`1+Enumerator[System.Int32]", "MoveNext",
		  "A.List<int>.Enumerator.MoveNext" },
		{ "App", "StartupCode_App___Till_Pay_40_1__MoveNext", "Till.Pay" },
	};
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_str_eq(
			spell(&out, managed(cases[i][0], cases[i][1], ""), SPELLING_SOURCE),
			cases[i][2]);
}

START_TEST(the_runtimes_spelling_loses_only_addresses)
{
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	struct function function =
		managed("dynamicClass", "Go",
			"pMT: 0x1  (pMT: 0x7fadc69d68f8,int32,pMT: 00007FFA12345678&)");
	ck_assert_str_eq(spell(&out, function, SPELLING_RUNTIME),
			 "M!dynamicClass.Go(pMT: ?,int32,pMT: ?&)");
	function = managed("", "read", "");
	function.kind = FRAME_NATIVE;
	ck_assert_str_eq(spell(&out, function, SPELLING_SOURCE), "M!read");
}

/* Under the sanitizers, this shows that no name makes it read outside the text. */
START_TEST(any_name_gives_a_bounded_result)
{
	static const char *const pieces[] = {
		"<", ">", "[", "]",   "`",   "2",  "+",	  ".",	   "\\",	   "@", ",", "|",
		"$", "A", "d", "b__", "g__", "__", "<>c", ".ctor", "StartupCode_", "_"
	};
	_cleanup_(buffer_deinit) struct buffer out = { 0 }, text = { 0 };
	uint64_t seed = 1;
	for (int round = 0; round < 20000; round++) {
		char *parts[2];
		for (int i = 0; i < 2; i++) {
			buffer_clear(&text);
			for (uint64_t n = unit_random(&seed) % 10; n > 0; n--)
				buffer_puts(&text, pieces[unit_random(&seed) % ARRAY_SIZE(pieces)]);
			parts[i] = strdup(buffer_string(&text));
		}
		spell(&out, managed(parts[0], parts[1], round % 2 ? "" : "()"), SPELLING_SOURCE);
		if (out.failed || out.size > 1000)
			ck_abort_msg("%s %s", parts[0], parts[1]);
		free(parts[0]);
		free(parts[1]);
	}
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_name_reads_as_in_its_source, 0, ARRAY_SIZE(names));
	tcase_add_test(tests, the_runtimes_spelling_loses_only_addresses);
	tcase_add_test(tests, native_aot_closures_of_fsharp_lose_their_lines);
	tcase_add_test(tests, any_name_gives_a_bounded_result);
}
