/*
 * Offsets in Mono's structures, each group under the structure's own name. They are the same in
 * 6.8 and 6.12, with either collector, but for two that are tried both ways. They have been checked
 * only on x86-64.
 */
#pragma once

#define MONO_ELF_MACHINE EM_X86_64
#define MONO_MAJOR 6
#define MONO_OLDEST_MINOR 8
#define MONO_NEWEST_MINOR 12

/* To throw for a fault, Mono fakes a call from that instruction. 6.8 first skips this much stack.
 */
#define MONO_FAULT_GAP_IN_6_8 560

/* MonoDomain */
#define MONO_DOMAIN_ID 188
#define MONO_DOMAIN_SERIAL 192 /* it counts the domains that were made before */
#define MONO_DOMAIN_CODE_TABLE 328
#define MONO_DOMAIN_AOT_TABLE 336

/* MonoJitInfoTable and MonoJitInfoTableChunk */
#define MONO_TABLE_DOMAIN 0
#define MONO_TABLE_N_CHUNKS 8
#define MONO_TABLE_N_ENTRIES 12
#define MONO_TABLE_CHUNKS 16
#define MONO_CHUNK_N_ENTRIES 4
#define MONO_CHUNK_CODE_END 8
#define MONO_CHUNK_LAST_TOMBSTONE 16
#define MONO_CHUNK_ENTRIES 24
#define MONO_CHUNK_MAX_ENTRIES 64

/* What follows a MonoJitInfo, in this order, as far as its flags say so. */
#define MONO_CLAUSE_BYTES 64
#define MONO_GENERIC_PART_BYTES 32
#define MONO_HOLES_HEAD_BYTES 4
#define MONO_HOLE_BYTES 8
#define MONO_EH_PART_EPILOG_SIZE 4

/* MonoTrampInfo */
#define MONO_TRAMPOLINE_NAME 16
#define MONO_TRAMPOLINE_UNWIND_OPS 48
#define MONO_TRAMPOLINE_UNWIND_SIZE 56

/* MonoMethod, MonoMethodWrapper and WrapperInfo */
#define MONO_METHOD_TOKEN 4
#define MONO_METHOD_CLASS 8
#define MONO_METHOD_SIGNATURE 16
#define MONO_METHOD_NAME 24
#define MONO_METHOD_BITS 32
#define MONO_METHOD_WRAPPER_KIND(bits) ((bits) >> 2 & 0x1f)
#define MONO_METHOD_IS_DYNAMIC 0x200
#define MONO_WRAPPER_DATA 48
#define MONO_WRAPPER_DATA_INFO 8
#define MONO_WRAPPER_INFO_SUBTYPE 0
#define MONO_WRAPPER_INFO_METHOD 8

/* MonoMethodSignature */
#define MONO_SIGNATURE_RESULT 0
#define MONO_SIGNATURE_N_PARAMETERS 8
#define MONO_SIGNATURE_BITS 14
#define MONO_SIGNATURE_HAS_THIS 0x40
#define MONO_SIGNATURE_PARAMETERS 16

/* MonoClass */
#define MONO_CLASS_BITS 32
#define MONO_CLASS_IS_VALUE_TYPE 0x04
#define MONO_CLASS_OUTER 48
#define MONO_CLASS_IMAGE 56
#define MONO_CLASS_NAME 64
#define MONO_CLASS_NAMESPACE 72
#define MONO_CLASS_TYPE 176

/* MonoType, and the MonoArrayType, MonoGenericClass or MonoGenericParam that it may point to */
#define MONO_TYPE_DATA 0
#define MONO_TYPE_ELEMENT 10
#define MONO_TYPE_BITS 11
#define MONO_TYPE_IS_REFERENCE 0x02
#define MONO_ARRAY_CLASS 0
#define MONO_ARRAY_RANK 8
#define MONO_INSTANCE_CLASS 0
#define MONO_INSTANCE_ARGUMENTS 8
#define MONO_PARAMETER_NUMBER 8

/* MonoGenericInst */
#define MONO_ARGUMENTS_COUNT 4
#define MONO_ARGUMENTS_TYPES 8

/* MonoImage and MonoAssembly */
#define MONO_IMAGE_BYTES 16
#define MONO_IMAGE_SIZE 24
#define MONO_IMAGE_BITS 28
#define MONO_IMAGE_IS_EMITTED 0x01
#define MONO_IMAGE_PATH 32
#define MONO_IMAGE_ASSEMBLY_NAME 48
#define MONO_IMAGE_MODULE_NAME 56
#define MONO_IMAGE_AOT_MODULE 1192
#define MONO_IMAGE_ASSEMBLY 1216
#define MONO_ASSEMBLY_IMAGE 96

/* MonoAotModule, and the MonoAotFileInfo within it */
#define MONO_AOT_CODE_START 128
#define MONO_AOT_CODE_END 136
#define MONO_AOT_STUBS_END 168
#define MONO_AOT_BLOB 176
#define MONO_AOT_METHODS 192
#define MONO_AOT_RECORD_OFFSETS 232
#define MONO_AOT_UNWIND_OPS 320
#define MONO_AOT_FILE_IN_6_8 504
#define MONO_AOT_FILE_IN_6_12 512
#define MONO_AOT_FILE_VERSION 0
#define MONO_AOT_FILE_CODE_START 48
#define MONO_AOT_FILE_N_METHODS 324
#define MONO_AOT_OLDEST_VERSION 171
#define MONO_AOT_NEWEST_VERSION 172

/* MonoInternalThread, a managed object that never moves, and the MonoThreadInfo that it points to
 */
#define MONO_THREAD_NAME 40
#define MONO_THREAD_RECORD_IN_6_8 112
#define MONO_THREAD_RECORD_IN_6_12 104
#define MONO_THREAD_ID_BEFORE_RECORD 24
#define MONO_RECORD_ID 8
#define MONO_RECORD_STATE 24
