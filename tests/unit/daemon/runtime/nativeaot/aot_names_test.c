#include "base/cleanup.h"
#include "daemon/runtime/nativeaot/names.h"
#include "tests/unit/support/unit.h"

#include <string.h>

/* Symbols in the forms that the compiler gives them, for a program named Shop.Api. */
static const struct {
	const char *symbol, *name;
} cases[] = {
	{ "Shop_Api_Shop_Cart__Total", "Shop.Api!Shop.Cart.Total" },
	{ "Shop_Api_Program___Main__", "Shop.Api!Program.<Main>$" },
	{ "Shop_Api_Program___Main___d__0__MoveNext", "Shop.Api!Program+<<Main>$>d__0.MoveNext" },
	{ "Shop_Api_Cart___ctor", "Shop.Api!Cart..ctor" },
	{ "Shop_Api_Cart__get_Count", "Shop.Api!Cart.get_Count" },
	{ "Shop_Api_Cart__Go_d__1__MoveNext", "Shop.Api!Cart+<Go>d__1.MoveNext" },
	{ "Shop_Api_Cart___c___Go_b__1_0", "Shop.Api!Cart+<>c.<Go>b__1_0" },
	{ "Shop_Api_Cart___c___Canonicalize_b__1_0", "Shop.Api!Cart+<>c.<Canonicalize>b__1_0" },
	{ "Shop_Api_Cart___c___Go_b__1_0_d__MoveNext", "Shop.Api!Cart+<>c+<<Go>b__1_0>d.MoveNext" },
	{ "Shop_Api_Cart___c__DisplayClass4_0_1<Int32>___Go_b__0",
	  "Shop.Api!Cart+<>c__DisplayClass4_0`1[System.Int32].<Go>b__0" },
	{ "Shop_Api__Module___StartupCodeMain", "Shop.Api!<Module>.StartupCodeMain" },
	{ "Shop_Api___f__AnonymousType0_2<UInt8__System___Canon>__Equals",
	  "Shop.Api!<>f__AnonymousType0`2[System.Byte,System.__Canon].Equals" },
	{ "Shop_Api_Core_Shop_Api_Core_Tax__Rate", "Shop.Api.Core!Shop.Api.Core.Tax.Rate" },
	{ "Bool___TryParse_g__Uncommon_20_0",
	  "System.Private.CoreLib!System.Boolean.<TryParse>g__Uncommon|20_0" },
	{ "S_P_CoreLib_System_PackedSpanHelpers__IndexOf_0<Int16>",
	  "System.Private.CoreLib!System.PackedSpanHelpers.IndexOf_0" },
	{ "S_P_CoreLib_System_List_1_Enumerator<S_P_CoreLib_System_Nullable_1<Char>>__MoveNext",
	  "System.Private.CoreLib!System.List`1+Enumerator[System.Nullable`1[System.Char]]."
	  "MoveNext" },
	{ "System_Console_Interop_Sys__Write", "System.Console!Interop.Sys.Write" },
	{ "System_Linq__PrivateImplementationDetails___InlineArrayAsSpan",
	  "System.Linq!<PrivateImplementationDetails>.InlineArrayAsSpan" },
	{ "Library_Other_Type__Go", "Shop.Api!Library.Other.Type.Go" },

	{ "", NULL },
	{ "RhpNewFast", NULL },
	{ "SystemNative_Write", NULL },
	{ "_ZN3WKS7gc_heap15get_free_regionEim", NULL },
	{ "WKS::gc_heap::mark__phase", NULL },
	{ "__GetGCStaticBase_S_P_CoreLib_System_AppContext", NULL },
	{ "unbox_S_P_CoreLib_System_Nullable_1<UInt64>__ToString", NULL },
	{ "Internal_CompilerGenerated__Module___<DynamicInvoke>None<Bool>", NULL },
};

START_TEST(symbols_read_like_csharp)
{
	_cleanup_(frame_table_deinit) struct frame_table functions = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct function *found =
			aot_function(&functions, "Shop.Api", cases[i].symbol);
		char text[256];
		if (found)
			snprintf(text, sizeof(text), "%s!%s.%s", found->module, found->scope,
				 found->name);
		ck_assert_pstr_eq(found ? text : NULL, cases[i].name);
	}
}

START_TEST(an_overlong_symbol_is_left_alone)
{
	_cleanup_(frame_table_deinit) struct frame_table functions = { 0 };
	char symbol[AOT_SYMBOL_MAX + 2] = "A_B__";
	memset(symbol + 5, 'x', AOT_SYMBOL_MAX - 5);
	ck_assert_ptr_nonnull(aot_function(&functions, "A", symbol));
	symbol[AOT_SYMBOL_MAX] = 'x';
	ck_assert_ptr_null(aot_function(&functions, "A", symbol));
}

START_TEST(an_assembly_s_name_says_whose_it_is)
{
	ck_assert_int_eq(aot_origin("Shop.Api", "Shop.Api"), ORIGIN_APPLICATION);
	ck_assert_int_eq(aot_origin("Shop.Api", "Shop.Core"), ORIGIN_APPLICATION);
	ck_assert_int_eq(aot_origin("Shop.Api", "Shopify"), ORIGIN_PACKAGE);
	ck_assert_int_eq(aot_origin("Shop.Api", "Microsoft.Data.Sqlite"), ORIGIN_PACKAGE);
	ck_assert_int_eq(aot_origin("Shop.Api", "Microsoft.AspNetCore.Http"), ORIGIN_FRAMEWORK);
	ck_assert_int_eq(aot_origin("System.Monitor", "System.Linq"), ORIGIN_FRAMEWORK);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, an_assembly_s_name_says_whose_it_is);
	tcase_add_test(tests, symbols_read_like_csharp);
	tcase_add_test(tests, an_overlong_symbol_is_left_alone);
}
