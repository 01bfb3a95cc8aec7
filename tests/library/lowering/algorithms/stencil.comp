// Edges and a blur over an 8 by 8 tile with a halo, which is clamped at the image's border.
shared int tile[10][10];
const int SOBEL[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};

void main() {
    for (uint i = LOCAL; i < 100u; i += GROUP) {
        ivec2 pixel = clamp(ivec2(i % 10u + gl_WorkGroupID.x * 8u, i / 10u) - 1, ivec2(0), ivec2(15, 7));
        tile[i / 10u][i % 10u] = int(inputs[(pixel.y * 16 + pixel.x) * INPUTS + 3] & 255u);
    }
    barrier();
    ivec2 gradient = ivec2(0);
    float blur = 0;
    for (uint y = 0; y < 3u; y++) {
        for (uint x = 0; x < 3u; x++) {
            int value = tile[LOCAL / 8u + y][LOCAL % 8u + x];
            gradient += value * ivec2(SOBEL[y][x], SOBEL[x][y]);
            blur += float(value) * (x == 1u ? 0.5 : 0.25) * (y == 1u ? 0.5 : 0.25);
        }
    }
    put(abs(gradient.x) + abs(gradient.y)); put(blur);
}
