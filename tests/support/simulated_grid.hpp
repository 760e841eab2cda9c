// What a translated kernel needs of CUDA, so that a C++ compiler can build it for the host.

#include <cassert>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <tuple>
#include <unordered_map>

#define CUPY_JIT_MODE
#define KERNEL
#define __device__
#define __host__
#define __forceinline__ inline
#define CUDART_INF INFINITY
#define CUDART_INF_F INFINITY

using std::abs, std::ceil, std::exp, std::floor, std::fmax, std::fmin, std::log, std::pow, std::rint, std::sqrt;
template <typename T> T min(T a, T b) { return b < a ? b : a; }
template <typename T> T max(T a, T b) { return a < b ? b : a; }
int __popc(unsigned bits) { return __builtin_popcount(bits); }
int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

#include <cupy/carray.cuh>

struct Dim2 { unsigned x, y; };
Dim2 gridDim, blockDim, blockIdx, threadIdx;

// Threads take turns here, so a race would go unseen. It is counted instead.
long thread_number, n_races;
std::unordered_map<void*, long> writer_by_place;

template <typename T, typename V> void store(T& place, V value) {
    n_races += writer_by_place.emplace(&place, thread_number).first->second != thread_number;
    place = (T)value;
}

void tally(int& count, int amount) { count += amount; }
void tally(long long& count, long long amount) { count += amount; }

template <typename... Types, std::size_t... places>
void run_thread(void (*kernel)(Types...), void** arguments, std::index_sequence<places...>) {
    kernel(*(Types*)arguments[places]...);
}

// Runs each thread to its end, the last one first, so that no thread finds what an earlier one was to write.
// Returns how often a thread stored where another had.
template <typename... Types> long simulate(void (*kernel)(Types...), Dim2* sizes, void** arguments) {
    gridDim = sizes[0];
    blockDim = sizes[1];
    n_races = 0;
    writer_by_place.clear();
    for (long y = gridDim.y * blockDim.y - 1; y >= 0; y--) {
        for (long x = gridDim.x * blockDim.x - 1; x >= 0; x--) {
            blockIdx = {unsigned(x / blockDim.x), unsigned(y / blockDim.y)};
            threadIdx = {unsigned(x % blockDim.x), unsigned(y % blockDim.y)};
            thread_number++;
            run_thread(kernel, arguments, std::index_sequence_for<Types...>());
        }
    }
    return n_races;
}
