vec3 vector(uint n) { return vec3(whole(n), whole(n + 1), whole(n + 2)); }

void main() {
    mat2x3 tall = mat2x3(vector(0), vector(3));
    mat3 square = mat3(vector(6), vector(9), vector(12));
    vec3 u = vector(15), v = vector(18);
    put(tall * u.xy); put(u * tall); put(dot(u, v)); put(cross(u, v));
    mat2x3 product = square * tall * 2.0 + matrixCompMult(tall, tall);
    put(product[0]); put(product[1]);
    put(transpose(tall)[word(0) % 3u]); put(outerProduct(u, v.xy)[1]);
    put(square[word(1) % 3u][word(2) % 3u]);
    put(determinant(square)); put(determinant(mat2(square)));

    // With a determinant of 2, the inverse is exact.
    mat4 lower = mat4(1, u, 0, 1, v.xy, 0, 0, 2, v.z, 0, 0, 0, 1);
    mat4 full = lower * mat4(1, 0, 0, 0, 1, 1, 0, 0, -1, 2, 1, 0, 1, 0, -1, 1);
    put(determinant(full));
    mat4 inverted = inverse(full);
    for (int i = 0; i < 4; i++) put(inverted[i]);

    put(length(vec3(2, 3, 6) * u.x)); put(length(u.x)); put(distance(u.xy, u.xy + vec2(3, 4)));
    put(round(normalize(vec2(3, 4) * (u.x + 0.5)) * 100));
    put(reflect(u, v)); put(faceforward(u, v, square[0]));
    put(round(refract(vec2(0.6, -0.8), vec2(0, 1), abs(u.x) / 4) * 100));
}
