/* frit's C interface: load a plan or an ONNX model, bind memory to it, and run it. */
#ifndef FRIT_FRIT_H
#define FRIT_FRIT_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum frit_status {
  FRIT_OK = 0,
  FRIT_FAILED = 1,
  FRIT_BAD_INPUT = 2,
  FRIT_OUT_OF_MEMORY = 3,
  FRIT_INTERRUPTED = 4
} frit_status;

typedef enum frit_dtype {
  FRIT_UNKNOWN = -1,
  FRIT_BOOL,
  FRIT_I8,
  FRIT_I16,
  FRIT_I32,
  FRIT_I64,
  FRIT_U8,
  FRIT_U16,
  FRIT_U32,
  FRIT_U64,
  FRIT_F16,
  FRIT_BF16,
  FRIT_F32,
  FRIT_F64,
  FRIT_F8_E4M3,
  FRIT_F8_E5M2
} frit_dtype;

/* One thread uses a model at a time. */
typedef struct frit_model frit_model;

/* Its pointers are valid as long as the model is. */
typedef struct frit_port {
  const char* name;
  frit_dtype dtype;
  int rank;             /* -1 if the model does not say */
  const int64_t* shape; /* -1 for an open dimension */
  int on_host;          /* run-time scalars: bound to host memory whatever the device */
} frit_port;

/* The sizes that a named dimension may take, both included. */
typedef struct frit_dim {
  const char* name;
  int64_t low, high;
} frit_dim;

/* The queue that a model's runs go to. */
typedef enum frit_queue {
  FRIT_SHARED_STREAM = 0, /* the device's, which its other models share */
  FRIT_NEW_STREAM = 1,    /* one of the model's own, whose runs may overlap with others */
  FRIT_GIVEN_STREAM = 2   /* the caller's, which must outlive the model */
} frit_queue;

/* Set `size` to sizeof(frit_options). Any other field that is zero has its default. They mean what
 * those of frit::ModelOptions do, and are read only while the model loads. */
typedef struct frit_options {
  size_t size;
  const char* device; /* such as "cpu" or "cuda:1" */
  int threads;        /* of the CPU */
  frit_queue queue;
  void* stream;          /* with FRIT_GIVEN_STREAM: a cudaStream_t or the like */
  const char* precision; /* "f16", "bf16", "f32" or "f64" */
  const char* weights;   /* "int8" or "int4" */
  const frit_dim* dims;
  size_t dim_count;
  int fast_math, tune, no_winograd, images, mapped;
} frit_options;

/* Why this thread's last failing call failed. Valid until its next one. */
const char* frit_last_error(void);

/* `device` is a name such as "cpu" or "cuda:1", or NULL for the default. */
frit_status frit_load(const char* path, const char* device, frit_model** model);
frit_status frit_load_from_memory(const void* bytes, size_t size, const char* device,
                                  frit_model** model);
frit_status frit_load_with(const char* path, const frit_options* options, frit_model** model);
frit_status frit_load_from_memory_with(const void* bytes, size_t size, const frit_options* options,
                                       frit_model** model);
/* Waits for queued runs. NULL is allowed. */
void frit_free(frit_model* model);

size_t frit_input_count(const frit_model* model);
size_t frit_output_count(const frit_model* model);
frit_status frit_input(const frit_model* model, size_t index, frit_port* port);
frit_status frit_output(const frit_model* model, size_t index, frit_port* port);

/* Binds memory that the device can reach, with no copy, until the name is bound again. `strides`
 * are in elements, or NULL for row-major. An output that is not bound stays in frit's memory. */
frit_status frit_bind_input(frit_model* model, const char* name, void* data, frit_dtype dtype,
                            int rank, const int64_t* shape, const int64_t* strides);
frit_status frit_bind_output(frit_model* model, const char* name, void* data, frit_dtype dtype,
                             int rank, const int64_t* shape, const int64_t* strides);

/* Queues one run. The bound memory is in use until frit_wait returns. */
frit_status frit_run(frit_model* model);
frit_status frit_wait(frit_model* model);
/* The driver's handle of the model's queue, such as a cudaStream_t, behind which the caller can put
 * work of its own. A device with none gives NULL. */
frit_status frit_stream(const frit_model* model, void** stream);

/* An output of the last run, with the sizes that it had. They may depend on the inputs' sizes or
 * values; leave such an output unbound. The pointers are valid until the next run. */
frit_status frit_result(const frit_model* model, const char* name, frit_port* port);
/* Waits for that output, and copies its elements in row-major order to host memory, which has room
 * for `size` bytes. */
frit_status frit_read_result(const frit_model* model, const char* name, void* data, size_t size);

/* While a loop of the model runs, frit_run calls `should_stop(context)` on its own thread, about
 * every 20 ms. If that gives other than 0, the run ends with FRIT_INTERRUPTED, and the model's
 * state is as it was. NULL removes the function. */
frit_status frit_set_interrupt(frit_model* model, int (*should_stop)(void* context), void* context);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
