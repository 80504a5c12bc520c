/* model: compiled by tvm-acl for aarch64. Link libmodel.a.
 *
 * A tensor is passed as the address of its first element, with the strides given here. Outputs
 * must not overlap inputs. F16 elements are passed as their bits. `packed` and `scratch` must be
 * aligned to MODEL_ALIGNMENT. Nothing is allocated, and calls may run at once if each has its own
 * outputs and scratch. Functions that return a status return 0 for success. */
#ifndef MODEL_TVM_ACL_H
#define MODEL_TVM_ACL_H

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

#define MODEL_ALIGNMENT 64
#define MODEL_PACKED_SIZE 640
#define MODEL_SCRATCH_SIZE 320
#define MODEL_THREADS 1
#define MODEL_X_RANK 4
#define MODEL_X_SHAPE {1, 4, 4, 4}
#define MODEL_X_STRIDES {64, 16, 4, 1} /* in bytes */
#define MODEL_X_BYTES 64 /* padding included */
#define MODEL_X_OFFSET 0 /* bytes before the first element */
#define MODEL_X_SCALE 0.02539573423564434f
#define MODEL_X_ZERO_POINT (-6)
#define MODEL_Y_RANK 2
#define MODEL_Y_SHAPE {1, 5}
#define MODEL_Y_STRIDES {5, 1} /* in bytes */
#define MODEL_Y_BYTES 5 /* padding included */
#define MODEL_Y_OFFSET 0 /* bytes before the first element */
#define MODEL_Y_SCALE 0.025766614824533463f
#define MODEL_Y_ZERO_POINT (-36)

/* Non-zero if this CPU has the instructions that the code may use. */
int model_supported(void);

/* Fill `packed`, once. The constants are not needed again. */
int model_prepare(void *packed);

/* With a NULL pool, the calling thread does all the work. */
int model_run(const int8_t *x_data, int8_t *y_data, const void *packed, void *scratch, const tvm_acl_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
