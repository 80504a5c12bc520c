/* OpenCL for a TVM runtime that was built without it. driver.py is the only caller.
 *
 * It is a module of plain functions over tvm-ffi's C interface, so it loads into this process, our
 * RPC server or a stock one alike. It needs no C++ library, and no particular version of glibc. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tvm/ffi/c_api.h>
#include <unistd.h>

#include "api.h"

/* A function that fails frees what it had made of its result. */
#define EXPORT(name)                                                                         \
  static int do_##name(const TVMFFIAny* args, int32_t count, TVMFFIAny* out);                \
  int __tvm_ffi_##name(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* out) {   \
    if (!do_##name(args, count, out)) return 0;                                              \
    if (out->type_index == kTVMFFITensor) TVMFFIObjectDecRef(out->v_obj);                    \
    *out = (TVMFFIAny){0};                                                                   \
    return -1;                                                                               \
  }                                                                                          \
  static int do_##name(const TVMFFIAny* args, int32_t count, TVMFFIAny* out)

enum { kMostDevices = 64, kAxes = 3 };

static struct {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  OPENCL_FUNCTIONS(DECLARE)
} cl;

static int fail(const char* message) {
  TVMFFIErrorSetRaisedFromCStr("RuntimeError", message);
  return -1;
}

/* errors.py turns the number into its name. */
static int fail_in(const char* function, int status, const char* details) {
  char head[96];
  snprintf(head, sizeof head, "cl%s failed with error %d%s", function, status,
           *details ? ": " : "");
  TVMFFIErrorSetRaisedFromCStrParts("RuntimeError", (const char*[]){head, details}, 2);
  return -1;
}

#define CALL(function, ...)                               \
  do {                                                    \
    int status = cl.function(__VA_ARGS__);                \
    if (status) return fail_in(#function, status, "");    \
  } while (0)

#define CREATE(object, function, ...)                     \
  do {                                                    \
    int status;                                           \
    object = cl.function(__VA_ARGS__, &status);           \
    if (status) return fail_in(#function, status, "");    \
  } while (0)

static TVMFFIByteArray as_bytes(const TVMFFIAny* value) {
  switch (value->type_index) {
    case kTVMFFIRawStr: return (TVMFFIByteArray){value->v_c_str, strlen(value->v_c_str)};
    case kTVMFFIByteArrayPtr: return *(const TVMFFIByteArray*)value->v_ptr;
    case kTVMFFISmallStr:
    case kTVMFFISmallBytes: return (TVMFFIByteArray){value->v_bytes, value->small_str_len};
    default: return *(const TVMFFIByteArray*)(value->v_obj + 1);
  }
}

static DLTensor* as_tensor(const TVMFFIAny* value) {
  return value->type_index == kTVMFFITensor ? (DLTensor*)(value->v_obj + 1) : value->v_ptr;
}

/* Objects. Each travels as a tensor, which RPC passes by reference and frees with its last user. */

typedef struct {
  Cl kernel;
  size_t global[kAxes], local[kAxes];
  int arity;
  int* buffers; /* for each argument, its place among the buffers that `run` is given */
} Launch;

typedef struct {
  DLManagedTensor tensor;
  pid_t owner;
  Cl device, context, queue; /* a queue has these, */
  Cl memory;                 /* a buffer this, */
  Cl program;                /* and a program the rest */
  Launch* launches;
  int length;
} Object;

static void release(DLManagedTensor* tensor) {
  Object* object = tensor->manager_ctx;
  if (object->owner != getpid()) return; /* a driver's threads do not survive a fork */
  for (int i = 0; i < object->length; i++) {
    cl.ReleaseKernel(object->launches[i].kernel);
    free(object->launches[i].buffers);
  }
  if (object->program) cl.ReleaseProgram(object->program);
  if (object->memory) cl.ReleaseMemObject(object->memory);
  if (object->queue) cl.ReleaseCommandQueue(object->queue);
  if (object->context) cl.ReleaseContext(object->context);
  free(object->launches);
  free(object);
}

static Object* new_object(TVMFFIAny* out) {
  Object* object = calloc(1, sizeof *object);
  if (!object) abort();
  object->owner = getpid();
  object->tensor = (DLManagedTensor){{object, {kDLOpenCL, 0}, 0, {kDLUInt, 8, 1}}, object, release};
  if (TVMFFITensorFromDLPack(&object->tensor, 0, 0, &out->v_ptr)) abort();
  out->type_index = kTVMFFITensor;
  return object;
}

static Object* as_object(const TVMFFIAny* value) { return as_tensor(value)->data; }

/* Devices */

static Cl devices[kMostDevices], platforms[kMostDevices];

static int load_library(void) {
  const char* chosen = getenv("TVM_ACL_OPENCL_LIBRARY");
  const char* usual[] = {"libOpenCL.so.1", "libOpenCL.so", "libmali.so", NULL};
  const char** names = chosen && *chosen ? (const char*[]){chosen, NULL} : usual;
  void* library = NULL;
  while (*names && !library) library = dlopen(*names++, RTLD_NOW);
  if (!library) return fail(chosen && *chosen ? dlerror() : "libOpenCL.so.1 is not installed");
#define RESOLVE(result, name, ...) \
  if (!(cl.name = dlsym(library, "cl" #name))) return fail("the OpenCL library lacks cl" #name);
  OPENCL_FUNCTIONS(RESOLVE)
  return 0;
}

/* () -> how many devices there are. It comes first. A driver that cannot start hides no other. */
EXPORT(find_devices) {
  if (load_library()) return -1;
  Cl found[kMostDevices];
  uint32_t drivers = 0, total = 0, more;
  if (cl.GetPlatformIDs(kMostDevices, found, &drivers)) drivers = 0;
  for (uint32_t p = 0; p < drivers && p < kMostDevices && total < kMostDevices; p++) {
    uint32_t room = kMostDevices - total;
    if (cl.GetDeviceIDs(found[p], (uint32_t)CL_DEVICE_TYPE_ALL, room, devices + total, &more))
      continue;
    while (more-- && total < kMostDevices) platforms[total++] = found[p];
  }
  *out = (TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = total};
  return 0;
}

/* (device, key) -> the bytes of a fact about the device or its platform. */
EXPORT(ask) {
  char answer[1 << 14];
  size_t size;
  int64_t n = args[0].v_int64, key = args[1].v_int64;
  if (key < CL_DEVICE_TYPE)
    CALL(GetPlatformInfo, platforms[n], key, sizeof answer, answer, &size);
  else
    CALL(GetDeviceInfo, devices[n], key, sizeof answer, answer, &size);
  return TVMFFIBytesFromByteArray(&(TVMFFIByteArray){answer, size}, out);
}

/* (device) -> an in-order queue, in a context of its own. */
EXPORT(open) {
  Object* queue = new_object(out);
  queue->device = devices[args[0].v_int64];
  intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)platforms[args[0].v_int64], 0};
  CREATE(queue->context, CreateContext, properties, 1, &queue->device, NULL, NULL);
  CREATE(queue->queue, CreateCommandQueue, queue->context, queue->device, 0);
  return 0;
}

/* Buffers */

/* (queue, size) -> a buffer. */
EXPORT(allocate) {
  Object* buffer = new_object(out);
  Cl context = as_object(args)->context;
  CREATE(buffer->memory, CreateBuffer, context, CL_MEM_READ_WRITE, args[1].v_int64, NULL);
  return 0;
}

/* (queue, buffer, bytes in this machine's memory, whether they go to the buffer) */
EXPORT(copy) {
  Cl queue = as_object(args)->queue, memory = as_object(args + 1)->memory;
  DLTensor* host = as_tensor(args + 2);
  char* data = (char*)host->data + host->byte_offset;
  if (args[3].v_int64)
    CALL(EnqueueWriteBuffer, queue, memory, 1, 0, host->shape[0], data, 0, NULL, NULL);
  else
    CALL(EnqueueReadBuffer, queue, memory, 1, 0, host->shape[0], data, 0, NULL, NULL);
  return 0;
}

/* Programs */

static int fail_with_log(Cl program, Cl device, int status) {
  size_t size = 0;
  cl.GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char* log = calloc(size + 1, 1);
  if (log) cl.GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  fail_in("BuildProgram", status, log ? log : "");
  free(log);
  return -1;
}

/* (queue, options, code, whether that is a binary) -> a program with no launches yet. */
EXPORT(build) {
  Object *queue = as_object(args), *made = new_object(out);
  TVMFFIByteArray code = as_bytes(args + 2);
  made->device = queue->device;
  if (args[3].v_int64)
    CREATE(made->program, CreateProgramWithBinary, queue->context, 1, &made->device, &code.size,
           &code.data, NULL);
  else
    CREATE(made->program, CreateProgramWithSource, queue->context, 1, &code.data, &code.size);
  const char* options = as_bytes(args + 1).data;
  int status = cl.BuildProgram(made->program, 1, &made->device, options, NULL, NULL);
  return status ? fail_with_log(made->program, made->device, status) : 0;
}

/* (program) -> its binary. */
EXPORT(binary) {
  Cl program = as_object(args)->program;
  size_t size;
  CALL(GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
  char* bytes = malloc(size + 1);
  if (!bytes) return fail("out of memory");
  int status = cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL);
  status = status ? fail_in("GetProgramInfo", status, "")
                  : TVMFFIBytesFromByteArray(&(TVMFFIByteArray){bytes, size}, out);
  free(bytes);
  return status;
}

/* (program, kernel, global sizes, local sizes, buffers...) -> the most work-items that the kernel
 * allows in a work-group. */
EXPORT(add_launch) {
  enum { kSizes = 2, kBuffers = kSizes + 2 * kAxes };
  Object* program = as_object(args);
  Launch launch = {.arity = count - kBuffers};
  CREATE(launch.kernel, CreateKernel, program->program, as_bytes(args + 1).data);
  launch.buffers = calloc(launch.arity + 1, sizeof(int));
  program->launches = realloc(program->launches, (program->length + 1) * sizeof launch);
  if (!launch.buffers || !program->launches) abort();
  for (int axis = 0; axis < kAxes; axis++) {
    launch.global[axis] = args[kSizes + axis].v_int64;
    launch.local[axis] = args[kSizes + kAxes + axis].v_int64;
  }
  for (int i = 0; i < launch.arity; i++) launch.buffers[i] = args[kBuffers + i].v_int64;
  program->launches[program->length++] = launch;

  size_t most;
  CALL(GetKernelWorkGroupInfo, launch.kernel, program->device, CL_KERNEL_WORK_GROUP_SIZE,
       sizeof most, &most, NULL);
  *out = (TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = most};
  return 0;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

/* (queue, program, first launch, end, repeats, buffers...) -> the seconds until all had ended. */
EXPORT(run) {
  Cl queue = as_object(args)->queue;
  Launch* launches = as_object(args + 1)->launches;
  Launch *first = launches + args[2].v_int64, *end = launches + args[3].v_int64;
  const TVMFFIAny* buffers = args + 5;
  for (Launch* x = first; x < end; x++)
    for (int i = 0; i < x->arity; i++)
      CALL(SetKernelArg, x->kernel, i, sizeof(Cl), &as_object(buffers + x->buffers[i])->memory);
  double start = now();
  for (int64_t left = args[4].v_int64; left > 0; left--)
    for (Launch* x = first; x < end; x++)
      CALL(EnqueueNDRangeKernel, queue, x->kernel, kAxes, NULL, x->global, x->local, 0, NULL, NULL);
  CALL(Finish, queue);
  *out = (TVMFFIAny){.type_index = kTVMFFIFloat, .v_float64 = now() - start};
  return 0;
}
