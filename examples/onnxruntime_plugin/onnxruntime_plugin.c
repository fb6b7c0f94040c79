// Runs a model through ONNX Runtime's C interface, with frit as its provider. The model takes one
// vector of floats and gives one.
//
//     onnxruntime_plugin libfrit_onnxruntime.so cpu model.onnx 1 2 3
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

// These are all the lines that a program gains.
static void use_frit(OrtEnv* env, OrtSessionOptions* options, const char* library,
                     const char* wanted) {
  const OrtEpDevice* const* devices = NULL;
  size_t total = 0;
  check(ort->RegisterExecutionProviderLibrary(env, "FritExecutionProvider", library));
  check(ort->GetEpDevices(env, &devices, &total));
  for (size_t i = 0; i < total; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), "FritExecutionProvider") != 0) continue;
    if (strcmp(ort->GetKeyValue(ort->EpDevice_EpMetadata(devices[i]), "device"), wanted) != 0)
      continue;
    check(
        ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, NULL, NULL, 0));
    return;
  }
  fprintf(stderr, "frit has no device %s\n", wanted);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 5) {
    fprintf(stderr, "usage: %s LIBRARY DEVICE MODEL NUMBER...\n", argv[0]);
    return 2;
  }
  ort = OrtGetApiBase()->GetApi(23);
  if (ort == NULL) return 1;

  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSessionOptions(&options));
  use_frit(env, options, argv[1], argv[2]);
  // Without this, ONNX Runtime runs the nodes that frit leaves.
  check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  check(ort->CreateSession(env, argv[3], options, &session));

  OrtAllocator* allocator = NULL;
  char *input_name = NULL, *output_name = NULL;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));

  const int64_t length = argc - 4;
  OrtValue *input = NULL, *output = NULL;
  float* numbers = NULL;
  check(ort->CreateTensorAsOrtValue(allocator, &length, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                    &input));
  check(ort->GetTensorMutableData(input, (void**)&numbers));
  for (int i = 0; i < length; ++i) numbers[i] = strtof(argv[4 + i], NULL);

  check(ort->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)&output_name, 1, &output));

  size_t bytes = 0;
  check(ort->GetTensorSizeInBytes(output, &bytes));
  check(ort->GetTensorMutableData(output, (void**)&numbers));
  for (size_t i = 0; i < bytes / sizeof(float); ++i) printf("%g\n", numbers[i]);

  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  allocator->Free(allocator, output_name);
  allocator->Free(allocator, input_name);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
