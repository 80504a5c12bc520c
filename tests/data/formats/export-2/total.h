/* total: compiled by tvm-acl for aarch64. Link libtotal.a.
 *
 * A tensor is passed as the address of its first element, with the strides given here. Outputs
 * must not overlap inputs. F16 elements are passed as their bits. `packed` and `scratch` must be
 * aligned to TOTAL_ALIGNMENT. Nothing is allocated, and calls may run at once if each has its own
 * outputs and scratch. Functions that return a status return 0 for success. */
#ifndef TOTAL_TVM_ACL_H
#define TOTAL_TVM_ACL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TVM_ACL_POOL_DEFINED
#define TVM_ACL_POOL_DEFINED
/* `run` calls task(job, i) for each i below count, on any threads, and returns when all have. */
typedef struct tvm_acl_pool {
  void *context;
  void (*run)(void *context, void (*task)(void *job, int index), void *job, int count);
} tvm_acl_pool;
#endif

#define TOTAL_ALIGNMENT 64
#define TOTAL_PACKED_SIZE 64
#define TOTAL_SCRATCH_SIZE 128
#define TOTAL_STATE_SIZE 64
#define TOTAL_THREADS 1
#define TOTAL_X_RANK 2
#define TOTAL_X_SHAPE {1, 4}
#define TOTAL_X_STRIDES {16, 4} /* in bytes */
#define TOTAL_X_BYTES 16 /* padding included */
#define TOTAL_X_OFFSET 0 /* bytes before the first element */
#define TOTAL_Y_RANK 2
#define TOTAL_Y_SHAPE {1, 4}
#define TOTAL_Y_STRIDES {16, 4} /* in bytes */
#define TOTAL_Y_BYTES 16 /* padding included */
#define TOTAL_Y_OFFSET 0 /* bytes before the first element */

/* Non-zero if this CPU has the instructions that the code may use. */
int total_supported(void);

/* Fill `packed`, once. The constants are not needed again. */
int total_prepare(void *packed);

/* With a NULL pool, the calling thread does all the work. */
int total_run(const float *x_data, float *y_data, const void *packed, void *scratch, const tvm_acl_pool *pool);

/* This model has state, and total_run starts from a fresh one each time. To keep it, provide
 * TOTAL_STATE_SIZE aligned bytes, reset them, and step. Steps on one state must take turns. */
int total_reset(void *state);
int total_step(const float *x_data, float *y_data, const void *packed, void *scratch, const tvm_acl_pool *pool, void *state);

#ifdef __cplusplus
}
#endif

#endif
