// Maps buffers between guard pages.
#include "support/fenced.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void protect_inside(const fenced_buffer *buffer, int access) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    assert_int_equal(mprotect(buffer->pages + page, buffer->page_bytes - 2 * page, access), 0);
}

fenced_buffer fenced_allocate(size_t bytes, bool touches_end) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t inside = (bytes / page + 1) * page;
    fenced_buffer buffer = {.page_bytes = inside + 2 * page};
    buffer.pages = mmap(NULL, buffer.page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(buffer.pages, MAP_FAILED);
    protect_inside(&buffer, PROT_READ | PROT_WRITE);
    memset(buffer.pages + page, 0x7B, inside);
    buffer.data = buffer.pages + page + (touches_end ? inside - bytes : 0);
    return buffer;
}

void fenced_make_read_only(const fenced_buffer *buffer) {
    protect_inside(buffer, PROT_READ);
}

void fenced_free(fenced_buffer *buffer) {
    if (buffer->pages) {
        munmap(buffer->pages, buffer->page_bytes);
    }
    *buffer = (fenced_buffer){0};
}
