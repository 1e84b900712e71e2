// A ResNet's layers for one CPU core, in float32. Images are [row, y, x, channel].
//
// The 3 x 3 convolution is Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016). A tile of 4 x 4
// outputs then takes 36 products for each pair of channels, where the direct form takes 144.
// CHANNELS is set when this file is compiled, and is a multiple of 16.

#include <algorithm>
#include <cmath>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

constexpr int C = CHANNELS, VECTORS = C / LANES;  // per pixel
constexpr int POINTS = 36;                        // of a transformed tile
constexpr int TILES = C;                          // transformed at once, so that they stay in cache
constexpr float EPSILON = 1e-5f;

#define UNROLL _Pragma("GCC unroll 16")

// The three transforms, along one axis. Results lie `step` vectors apart.

static inline void spread_inputs(const Vector* d, Vector* out, int step) {  // 6 to 6, by B'
    Vector a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = d[3] - d[1];
    out[0] = 4 * d[0] - 5 * d[2] + d[4];
    out[step] = a + b;
    out[2 * step] = a - b;
    out[3 * step] = c + 2 * e;
    out[4 * step] = c - 2 * e;
    out[5 * step] = 4 * d[1] - 5 * d[3] + d[5];
}

static inline void spread_gradients(const Vector* d, Vector* out, int step) {  // 4 to 6, by A
    Vector a = d[0] + d[2], b = d[1] + d[3], c = d[0] + 4 * d[2], e = d[1] + 4 * d[3];
    out[0] = d[0];
    out[step] = a + b;
    out[2 * step] = a - b;
    out[3 * step] = c + 2 * e;
    out[4 * step] = c - 2 * e;
    out[5 * step] = d[3];
}

static inline void collect(const Vector* m, Vector* out, int step) {  // 6 to 4, by A'
    Vector a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], e = m[3] - m[4];
    out[0] = m[0] + a + c;
    out[step] = b + 2 * e;
    out[2 * step] = a + 4 * c;
    out[3 * step] = b + 8 * e + m[5];
}

// Walks over the tiles of a batch of images.
struct Cursor {
    long rows, height, width, row = 0, top = 0, left = 0;

    bool done() const { return row == rows; }
    bool holds(long y, long x) const {
        return top + y >= 0 && top + y < height && left + x >= 0 && left + x < width;
    }
    long at(long y, long x) const { return ((row * height + top + y) * width + left + x) * VECTORS; }
    void advance() {
        if ((left += 4) < width) return;
        left = 0;
        if ((top += 4) < height) return;
        top = 0;
        ++row;
    }
};

typedef Vector Tiles[TILES][POINTS][VECTORS];
alignas(64) static thread_local Tiles first_tiles, second_tiles;

// Transforms the next tiles, each with a margin of 1 if SIZE is 6. Past the last, they are zero.
template <int SIZE, void transform(const Vector*, Vector*, int)>
static void spread(const Vector* images, Cursor& cursor, Tiles& tiles) {
    constexpr int margin = (SIZE - 4) / 2;
    static const Vector zero[VECTORS] = {};
    for (auto& tile : tiles) {
        const Vector* pixels[SIZE][SIZE];
        UNROLL for (int y = 0; y < SIZE; ++y)
            UNROLL for (int x = 0; x < SIZE; ++x) {
                bool inside = !cursor.done() && cursor.holds(y - margin, x - margin);
                pixels[y][x] = inside ? images + cursor.at(y - margin, x - margin) : zero;
            }
        for (int v = 0; v < VECTORS; ++v) {
            Vector line[SIZE], half[6][SIZE];
            UNROLL for (int x = 0; x < SIZE; ++x) {
                UNROLL for (int y = 0; y < SIZE; ++y) line[y] = pixels[y][x][v];
                transform(line, &half[0][x], SIZE);
            }
            UNROLL for (int y = 0; y < 6; ++y) transform(half[y], &tile[6 * y][v], VECTORS);
        }
        if (!cursor.done()) cursor.advance();
    }
}

static void write_back(const Tiles& tiles, Cursor cursor, Vector* images) {
    for (int t = 0; t < TILES && !cursor.done(); ++t, cursor.advance())
        for (int v = 0; v < VECTORS; ++v) {
            Vector line[6], half[4][6];
            UNROLL for (int x = 0; x < 6; ++x) {
                UNROLL for (int y = 0; y < 6; ++y) line[y] = tiles[t][6 * y + x][v];
                collect(line, &half[0][x], 6);
            }
            UNROLL for (int y = 0; y < 4; ++y) {
                collect(half[y], line, 1);
                UNROLL for (int x = 0; x < 4; ++x)
                    if (cursor.holds(y, x)) images[cursor.at(y, x) + v] = line[x];
            }
        }
}

// out[i] = sum over k of a[i, k] b[k], where i and k run to C and b[k] is a pixel's channels.
// The parameters are the strides. Eight sums at a time stay in registers.
template <int A_I, int A_K, int B_K, int OUT_I, bool ADD>
static void multiply(const float* a, const Vector* b, Vector* out) {
    constexpr int WIDE = std::min(VECTORS, 2), HIGH = 8 / WIDE;
    for (int i = 0; i < C; i += HIGH)
        for (int j = 0; j < VECTORS; j += WIDE) {
            Vector sums[HIGH][WIDE] = {};
            _Pragma("GCC unroll 4") for (int k = 0; k < C; ++k)
                UNROLL for (int h = 0; h < HIGH; ++h)
                    UNROLL for (int w = 0; w < WIDE; ++w)
                        sums[h][w] += a[(i + h) * A_I + k * A_K] * b[k * B_K + j + w];
            UNROLL for (int h = 0; h < HIGH; ++h)
                UNROLL for (int w = 0; w < WIDE; ++w) {
                    Vector& own = out[(i + h) * OUT_I + j + w];
                    own = ADD ? own + sums[h][w] : sums[h][w];
                }
        }
}

// Each channel's two sums over all pixels. Short runs are added in float32, and those in float64.
template <class Terms>
static void sum_pixels(long pixels, double* first, double* second, Terms add_terms) {
    for (long start = 0; start < pixels; start += 128) {
        Vector a[VECTORS] = {}, b[VECTORS] = {};
        for (long p = start; p < std::min(start + 128, pixels); ++p)
            UNROLL for (int v = 0; v < VECTORS; ++v) add_terms(p * VECTORS + v, v, a[v], b[v]);
        for (int c = 0; c < C; ++c) {
            first[c] += a[c / LANES][c % LANES];
            second[c] += b[c / LANES][c % LANES];
        }
    }
}

extern "C" {

// `kernels` are transformed already: [point, input channel, output channel].
void convolve(const Vector* in, const Vector* kernels, Vector* out, long rows, long height, long width) {
    Tiles &inputs = first_tiles, &products = second_tiles;
    for (Cursor cursor{rows, height, width}; !cursor.done();) {
        Cursor start = cursor;
        spread<6, spread_inputs>(in, cursor, inputs);
        for (int p = 0; p < POINTS; ++p)
            multiply<POINTS * C, 1, VECTORS, POINTS * VECTORS, false>(
                (const float*)inputs[0][p], kernels + p * C * VECTORS, products[0][p]);
        write_back(products, start, out);
    }
}

// Adds the gradient of the transformed kernels to `out`.
void add_kernel_gradient(const Vector* in, const Vector* gradient, Vector* out, long rows, long height, long width) {
    Tiles &inputs = first_tiles, &gradients = second_tiles;
    for (Cursor cursor{rows, height, width}, twin = cursor; !cursor.done();) {
        spread<6, spread_inputs>(in, cursor, inputs);
        spread<4, spread_gradients>(gradient, twin, gradients);
        for (int p = 0; p < POINTS; ++p)
            multiply<1, POINTS * C, POINTS * VECTORS, VECTORS, true>(
                (const float*)inputs[0][p], gradients[0][p], out + p * C * VECTORS);
    }
}

void measure(const Vector* in, float* mean, float* variance, long pixels) {
    double sums[C] = {}, squares[C] = {};
    // Measured from the first pixel, so that a large mean does not swamp the variance.
    sum_pixels(pixels, sums, squares, [=](long at, int v, Vector& sum, Vector& square) {
        Vector shifted = in[at] - in[v];
        sum += shifted;
        square += shifted * shifted;
    });
    for (int c = 0; c < C; ++c) {
        double shift = sums[c] / pixels;
        mean[c] = ((const float*)in)[c] + shift;
        variance[c] = std::max(squares[c] / pixels - shift * shift, 0.0);
    }
}

// Batch norm, then the shortcut if there is one, then ReLU.
void activate(const Vector* in, const Vector* shortcut, const Vector* mean, const float* variance,
              const float* weight, const Vector* bias, Vector* __restrict out, long pixels) {
    Vector scale[VECTORS];
    for (int c = 0; c < C; ++c)
        scale[c / LANES][c % LANES] = weight[c] / std::sqrt(variance[c] + EPSILON);
    for (long at = 0; at < pixels * VECTORS; at += VECTORS)
        UNROLL for (int v = 0; v < VECTORS; ++v) {
            Vector value = (in[at + v] - mean[v]) * scale[v] + bias[v];
            if (shortcut) value += shortcut[at + v];
            out[at + v] = value < 0 ? Vector{} : value;  // NaN stays NaN
        }
}

// The gradients of `activate`, where the mean and the variance are the batch's own.
void activate_backward(const Vector* in, const Vector* out, const Vector* gradient, const Vector* mean,
                       const float* variance, const float* weight, Vector* of_in,
                       Vector* of_shortcut, float* of_weight, float* of_bias, long pixels) {
    Vector* passed = of_shortcut ? of_shortcut : of_in;
    double sums[C] = {}, products[C] = {};
    sum_pixels(pixels, sums, products, [=](long at, int v, Vector& sum, Vector& product) {
        Vector own = passed[at] = out[at] <= 0 ? Vector{} : gradient[at];
        sum += own;
        product += own * (in[at] - mean[v]);
    });
    Vector scale[VECTORS], offset[VECTORS], slope[VECTORS];
    for (int c = 0; c < C; ++c) {
        double inverse = 1 / std::sqrt(double(variance[c]) + EPSILON);
        of_bias[c] = sums[c];
        of_weight[c] = products[c] * inverse;
        scale[c / LANES][c % LANES] = weight[c] * inverse;
        offset[c / LANES][c % LANES] = sums[c] / pixels;
        slope[c / LANES][c % LANES] = products[c] * inverse * inverse / pixels;
    }
    for (long at = 0; at < pixels * VECTORS; at += VECTORS)
        UNROLL for (int v = 0; v < VECTORS; ++v)
            of_in[at + v] = scale[v] * (passed[at + v] - offset[v] - slope[v] * (in[at + v] - mean[v]));
}
}
