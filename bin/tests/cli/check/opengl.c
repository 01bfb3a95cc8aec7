// Runs steps.comp on the default display: opengl GLSL [draw]

#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <GL/glcorearb.h>
#include <assert.h>
#include <stdio.h>

static void use(GLenum stage, const char *source) {
    glUseProgram(glCreateShaderProgramv(stage, 1, &source));
}

int main(int count, char **words) {
    static char source[1 << 14];
    assert(fread(source, 1, sizeof source - 1, fopen(words[1], "r")));
    EGLDisplay display = eglGetDisplay(EGL_DEFAULT_DISPLAY);
    assert(eglInitialize(display, 0, 0) && eglBindAPI(EGL_OPENGL_API));
    assert(eglMakeCurrent(display, 0, 0, eglCreateContext(display, 0, 0, 0)));

    static GLuint data[1024];
    GLuint buffer, framebuffer;
    glCreateBuffers(1, &buffer);
    glNamedBufferData(buffer, sizeof data, data, GL_DYNAMIC_READ);
    glBindBufferBase(GL_SHADER_STORAGE_BUFFER, 0, buffer);
    glBindBuffer(GL_DISPATCH_INDIRECT_BUFFER, buffer);
    use(GL_COMPUTE_SHADER, source);
    glDispatchCompute(1, 1, 1);
    glMemoryBarrier(GL_COMMAND_BARRIER_BIT);
    glUniform1ui(0, 1);
    glDispatchComputeIndirect(0);
    glMemoryBarrier(GL_BUFFER_UPDATE_BARRIER_BIT);
    glGetNamedBufferSubData(buffer, 0, sizeof data, data);
    printf("%u %u %u\n", data[4], data[4 + 383], data[4 + 384]);

    if (count > 2) {
        glCreateFramebuffers(1, &framebuffer);
        glNamedFramebufferParameteri(framebuffer, GL_FRAMEBUFFER_DEFAULT_WIDTH, 1);
        glNamedFramebufferParameteri(framebuffer, GL_FRAMEBUFFER_DEFAULT_HEIGHT, 1);
        glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
        use(GL_VERTEX_SHADER, "#version 450\nout gl_PerVertex { vec4 gl_Position; };\n"
                              "void main() { gl_Position = vec4(0); }");
        glDrawArrays(GL_POINTS, 0, 1);
        glFinish();
    }
    assert(glGetError() == GL_NO_ERROR);
    // Otherwise Mesa's compiler threads can crash as the process exits.
    assert(eglMakeCurrent(display, 0, 0, 0) && eglTerminate(display));
}
