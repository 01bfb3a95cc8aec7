// A global variable, reached through a pointer that the loader must relocate.
static global uint counter = 40;
static global uint *volatile global pointer = &counter;

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void count(global uint *to) {
    *to = ++*pointer;
}
