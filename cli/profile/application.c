#include "cli/profile/application.h"

#include "base/hash.h"

#include <strings.h>

/* For traces that do not say whose an assembly is: the framework, and packages in wide use. */
#define OTHERS                                                                                     \
	"System,Microsoft,Internal,Interop,FSharp,mscorlib,netstandard,"                           \
	"Amazon,AWSSDK,Autofac,AutoMapper,Azure,Castle,Confluent,Dapper,Datadog,FluentValidation," \
	"Google,Grpc,Hangfire,log4net,MassTransit,MediatR,MessagePack,MongoDB,MySql,"              \
	"MySqlConnector,Newtonsoft,NLog,Npgsql,OpenTelemetry,Oracle,Pipelines.Sockets,Polly,"      \
	"Prometheus,Quartz,RabbitMQ,Serilog,SQLitePCLRaw,StackExchange,Swashbuckle,Yarp"

void application_deinit(struct application *application)
{
	map_deinit(&application->origins);
}

/* "Shop" covers "Shop" and "Shop.Core", and "Shop*" covers "Shopping" too. */
static bool is_listed(const char *name, const char *list)
{
	for (const char *at = list; *(at += strspn(at, ", ")); at += strcspn(at, ",")) {
		size_t length = strcspn(at, ",*");
		if (!strncasecmp(name, at, length) &&
		    (at[length] == '*' || strchr(".+`", name[length])))
			return true;
	}
	return false;
}

static bool is_function_listed(const struct function *function, const char *list)
{
	return is_listed(function->module, list) || is_listed(function->scope, list);
}

static uint64_t module_key(const struct function *function)
{
	return hash_string(function->kind, function->module);
}

static enum origin origin_of(const struct frame *frame)
{
	const struct location *location = frame->location;
	return location && location->binary ? location->binary->origin : ORIGIN_UNKNOWN;
}

int application_learn(struct application *application, const struct frame *frame)
{
	enum origin origin = origin_of(frame);
	return origin ? map_put(&application->origins, module_key(frame->function), origin) : 0;
}

bool application_owns(const struct application *application, const struct frame *frame)
{
	const struct function *function = frame->function;
	if (function->kind == FRAME_MARKER)
		return false;
	if (application->names)
		return is_function_listed(function, application->names);
	if (!strcmp(function->scope, "dynamicClass"))
		return false;
	enum origin origin =
		origin_of(frame) ?: map_get(&application->origins, module_key(function));
	if (origin != ORIGIN_UNKNOWN)
		return origin == ORIGIN_APPLICATION;
	return function->kind == FRAME_MANAGED && *function->scope &&
	       !is_function_listed(function, OTHERS);
}
