// Stands in for libcuda.so.1 while cuDNN builds plans without a GPU. It loads nothing, and notes the kernels asked for.
#include <string>
#include <utility>

namespace {

constexpr int success = 0;
constexpr int stub_library = 34;

std::string& kernel_names() {
  static std::string names;
  return names;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names
extern "C" {

int cuLibraryLoadData(void** library) {
  *library = &kernel_names();
  return success;
}

int cuLibraryGetKernel(void** kernel, void* library, const char* name) {
  kernel_names() += std::string(name) + "\n";
  *kernel = library;
  return success;
}

int cuLibraryUnload() { return success; }

// cuDNN 9.19 looks these up too, and copes when they answer as the toolkit's stub does.
// clang-format off
#define REFUSE(name) int name() { return stub_library; }
REFUSE(cuCtxGetCurrent) REFUSE(cuCtxGetLimit) REFUSE(cuCtxPopCurrent) REFUSE(cuCtxPushCurrent) REFUSE(cuDeviceGet)
REFUSE(cuDeviceGetCount) REFUSE(cuDriverGetVersion) REFUSE(cuGetErrorName) REFUSE(cuGetErrorString)
REFUSE(cuKernelGetAttribute) REFUSE(cuKernelSetAttribute) REFUSE(cuLaunchCooperativeKernel) REFUSE(cuLaunchKernel)
REFUSE(cuLaunchKernelEx) REFUSE(cuLibraryLoadFromFile) REFUSE(cuLinkAddData) REFUSE(cuLinkComplete)
REFUSE(cuLinkCreate) REFUSE(cuLinkDestroy) REFUSE(cuOccupancyMaxPotentialClusterSize) REFUSE(cuStreamGetCtx)

// The kernels since the last call, one a line.
const char* take_kernel_names() {
  // clang-format on
  static std::string taken;
  taken = std::exchange(kernel_names(), "");
  return taken.c_str();
}
}
// NOLINTEND(readability-identifier-naming)
