#include "base/secrets.h"
#include "tests/unit/support/unit.h"

/* A bar ends each argument. */
static const struct {
	const char *arguments, *masked;
} cases[] = {
	{ "dotnet|Shop.dll|--password|hunter2|serve", "dotnet Shop.dll --password *** serve" },
	{ "Shop|--db-Password=two words|--port|80", "Shop --db-Password=*** --port 80" },
	{ "Shop|/password:a=b|-pw|-x7", "Shop /password:*** -pw ***" },
	{ "Shop|--api-key|k|--AccountKey=k|API_KEY=k",
	  "Shop --api-key *** --AccountKey=*** API_KEY=***" },
	{ "Shop|--db|Server=a;User Id=sa;Pwd = p;q", "Shop --db Server=a;User Id=sa;Pwd =***" },
	{ "Shop|--ConnectionStrings:Main|Host=a", "Shop --ConnectionStrings:*** ***" },
	{ "Shop|--Jwt:Secret|s|Jwt__Key2=s", "Shop --Jwt:Secret *** Jwt__Key2=***" },
	{ "Shop|amqp://app:p@ss@mq/x?sig=s", "Shop amqp://app:***@mq/x?sig=***" },
	{ "Shop|--url=https://t0k3n@git/x", "Shop --url=https://***@git/x" },
	{ "Shop|{\"clientSecret\": \"s\"}", "Shop {\"clientSecret\":***" },
	{ "Shop|-H|Authorization: Basic s", "Shop -H Authorization:***" },
	{ "Shop|eyJhbGci.e30.s|--as=ghp_s", "Shop *** --as=***" },
	{ "Shop|--no-auth|--verbose", "Shop --no-auth --verbose" },
	{ "Shop|--key-file|a.pem|--urls|http://*:80", "Shop --key-file a.pem --urls http://*:80" },
	{ "/opt/secret/Tokens|-p|80||password", "/opt/secret/Tokens -p 80  password" },
};

START_TEST(secrets_are_masked_once_and_the_rest_stays)
{
	_cleanup_(buffer_deinit) struct buffer once = { 0 }, twice = { 0 };
	_cleanup_free_ char *arguments = strdup(cases[_i].arguments);
	for (char *bar = arguments; (bar = strchr(bar, '|'));)
		*bar++ = 0;
	secrets_mask_arguments(&once, arguments, strlen(cases[_i].arguments) + 1);
	ck_assert_str_eq(buffer_string(&once), cases[_i].masked);
	secrets_mask_line(&twice, buffer_string(&once));
	ck_assert_str_eq(buffer_string(&twice), cases[_i].masked);
}
END_TEST

static const struct {
	const char *line, *masked;
} lines[] = {
	{ "Shop --password two words --port 80", "Shop --password *** --port 80" },
	{ "Shop --db Host=a;Password=two words", "Shop --db Host=a;Password=***" },
	{ "Shop --db Host=a; Pwd = p -v", "Shop --db Host=a; Pwd =*** -v" },
	{ "Shop -H Authorization: Basic s", "Shop -H Authorization:***" },
};

START_TEST(in_a_joined_line_a_secret_reaches_to_the_next_option)
{
	_cleanup_(buffer_deinit) struct buffer out = { 0 };
	secrets_mask_line(&out, lines[_i].line);
	ck_assert_str_eq(buffer_string(&out), lines[_i].masked);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, secrets_are_masked_once_and_the_rest_stays, 0,
			    ARRAY_SIZE(cases));
	tcase_add_loop_test(tests, in_a_joined_line_a_secret_reaches_to_the_next_option, 0,
			    ARRAY_SIZE(lines));
}
