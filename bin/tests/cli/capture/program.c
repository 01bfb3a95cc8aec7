// A Vulkan program that knows nothing of gpuderby: program SCENE [COUNT [crash]]. It prints its result.

#include <pthread.h>
#include <unistd.h>

#include "rig.h"

#define PRIMARY VK_COMMAND_BUFFER_LEVEL_PRIMARY
#define FROM VK_BUFFER_USAGE_TRANSFER_SRC_BIT
#define TO VK_BUFFER_USAGE_TRANSFER_DST_BIT
#define WRITE(set, binding, type, ...) INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = set, .dstBinding = binding, \
    .descriptorType = type, .descriptorCount = sizeof (Range[]){__VA_ARGS__} / sizeof(Range), .pBufferInfo = (Range[]){__VA_ARGS__})

enum { WORDS = 128, BYTES = 4 * WORDS, GROUPS = 4 };

static VkDescriptorSetLayout plain_set;
static VkPipelineLayout plain_layout, push_layout;
static VkDescriptorSet biases;
static Buffer x, y;
static Range all_x, all_y;

static void bind(VkCommandBuffer commands, VkPipeline pipeline, VkPipelineLayout layout, uint32_t bias, uint32_t addend) {
    vkCmdBindPipeline(commands, COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, COMPUTE, layout, 1, 1, &biases, 1, &(uint32_t){256 * bias});
    vkCmdPushConstants(commands, layout, STAGE, 0, 16, (uint32_t[]){addend, 0x3dcccccd, 0, 0});
}

// One dispatch, and a barrier.
static void mix(VkCommandBuffer commands, VkPipeline pipeline, Range from, Range to, uint32_t addend) {
    bind(commands, pipeline, push_layout, 0, addend);
    EXTENSION(vkCmdPushDescriptorSetKHR)(commands, COMPUTE, push_layout, 0, 1, WRITE(0, 0, STORAGE, from, to));
    vkCmdDispatch(commands, GROUPS, 1, 1);
    barrier(commands);
}

static VkCommandBuffer ended(VkCommandBuffer commands) {
    OK(vkEndCommandBuffer(commands));
    return commands;
}

static VkCommandBuffer mixing(int factor, Range from, Range to) {
    VkCommandBuffer commands = begin(PRIMARY);
    mix(commands, new_pipeline("mix.spv", push_layout, factor, 0), from, to, 7);
    return ended(commands);
}

static VkDescriptorUpdateTemplate new_template(VkDescriptorUpdateTemplateType type) {
    VkDescriptorUpdateTemplate it;
    OK(vkCreateDescriptorUpdateTemplate(device, INFO(VkDescriptorUpdateTemplateCreateInfo, DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO,
        .descriptorUpdateEntryCount = 2, .pDescriptorUpdateEntries = (VkDescriptorUpdateTemplateEntry[]){
            {1, 0, 1, STORAGE, 0, 0}, {0, 0, 1, STORAGE, sizeof(Range), 0}},
        .templateType = type, .descriptorSetLayout = plain_set, .pipelineBindPoint = COMPUTE, .pipelineLayout = push_layout), 0, &it));
    return it;
}

// Nine dispatches, each given its buffers or its pipeline in another way.
static void descriptors(void) {
    VkDescriptorSet all[] = {new_set(plain_set), new_set(plain_set), new_set(plain_set)};
    vkUpdateDescriptorSets(device, 1, WRITE(all[0], 0, STORAGE, {x.raw, 256, 1024}, all_y), 1,
        INFO(VkCopyDescriptorSet, COPY_DESCRIPTOR_SET, .srcSet = all[0], .srcBinding = 1, .dstSet = all[1], .dstBinding = 1,
            .descriptorCount = 1));
    vkUpdateDescriptorSets(device, 1, WRITE(all[1], 0, STORAGE, {x.raw, 512, VK_WHOLE_SIZE}), 0, 0);
    vkUpdateDescriptorSetWithTemplate(device, all[2], new_template(VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_DESCRIPTOR_SET),
        (Range[]){all_y, {x.raw, 768, BYTES}});

    VkCommandBuffer commands = begin(PRIMARY);
    VkPipeline plain = new_pipeline("mix.spv", plain_layout, -3, 0), pushing = new_pipeline("mix.spv", push_layout, 5, 0);
    name(VK_OBJECT_TYPE_PIPELINE, plain, "../plain \"mix\"\n");
    name(VK_OBJECT_TYPE_BUFFER, x.raw, "table");
    for (int i = 0; i < 3; i++) {
        bind(commands, plain, plain_layout, i, i);
        vkCmdBindDescriptorSets(commands, COMPUTE, plain_layout, 0, 1, &all[i], 0, 0);
        vkCmdDispatch(commands, GROUPS, 1, 1);
        barrier(commands);
    }
    mix(commands, pushing, all_x, all_y, 3);
    // What is not pushed again stays. The float is a NaN with a payload.
    EXTENSION(vkCmdPushDescriptorSetKHR)(commands, COMPUTE, push_layout, 0, 1, WRITE(0, 0, STORAGE, {x.raw, 1024, BYTES}));
    vkCmdPushConstants(commands, push_layout, STAGE, 4, 4, &(uint32_t){0x7fc12345});
    vkCmdDispatch(commands, GROUPS, 1, 1);
    barrier(commands);
    EXTENSION(vkCmdPushDescriptorSetWithTemplateKHR)(commands, new_template(VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR),
        push_layout, 0, (Range[]){all_y, {x.raw, 1280, BYTES}});
    vkCmdDispatchBase(commands, 0, 0, 0, GROUPS - 1, 1, 1);
    barrier(commands);

    mix(commands, new_pipeline("subgroup.spv", push_layout, 1, 0), all_x, all_y, 4);
    mix(commands, new_pipeline("subgroup.spv", push_layout, 2, INFO(VkPipelineShaderStageRequiredSubgroupSizeCreateInfo,
        PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, .requiredSubgroupSize = subgroup_size)), all_x, all_y, 5);
    void *unchecked = INFO(VkPipelineRobustnessCreateInfoEXT, PIPELINE_ROBUSTNESS_CREATE_INFO_EXT,
        .storageBuffers = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT);
    mix(commands, new_pipeline("mix.spv", push_layout, 9, has_robustness_control ? unchecked : 0), all_x, all_y, 6);
    submit(ended(commands));
}

// Transfers, buffers that share bytes, imported memory, and a command buffer that runs again after the host writes.
static void memory(void) {
    Buffer arena = new_buffer(16384, FROM | TO, 0), staging = new_buffer(BYTES, FROM, 1), other = new_buffer(4096, 0, 1);
    VkBuffer alias = buffer_in(arena.memory, 4096, 1022, TO, 0);

    const VkExternalMemoryHandleTypeFlagBits host = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
    uint32_t *own = memcpy(aligned_alloc(4096, 4096), other.mapped, 4096);
    VkMemoryHostPointerPropertiesEXT types = {VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    OK(EXTENSION(vkGetMemoryHostPointerPropertiesEXT)(device, host, own, &types));
    VkBuffer imported = getenv("NO_IMPORT") ? (own = other.mapped, other.raw) : buffer_in(allocate(4096, types.memoryTypeBits, 0,
        INFO(VkImportMemoryHostPointerInfoEXT, IMPORT_MEMORY_HOST_POINTER_INFO_EXT, .handleType = host, .pHostPointer = own)), 0, 4096, 0,
        INFO(VkExternalMemoryBufferCreateInfo, EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = host));

    VkEvent event;
    OK(vkCreateEvent(device, INFO(VkEventCreateInfo, EVENT_CREATE_INFO), 0, &event));
    VkPipeline pipeline = new_pipeline("mix.spv", push_layout, 5, 0);
    VkCommandBuffer commands = begin(PRIMARY);
    vkCmdFillBuffer(commands, alias, 4, VK_WHOLE_SIZE, 0xdeadbeef);
    vkCmdSetEvent(commands, event, ALL);
    vkCmdWaitEvents(commands, 1, &event, ALL, ALL, 1, EVERYTHING, 0, 0, 0, 0);
    vkCmdUpdateBuffer(commands, arena.raw, 4096, 12, (uint32_t[]){11, 22, 33});
    vkCmdCopyBuffer(commands, staging.raw, arena.raw, 2, (VkBufferCopy[]){{1, 4201, 7}, {100, 4300, 64}});
    vkCmdCopyBuffer2(commands, INFO(VkCopyBufferInfo2, COPY_BUFFER_INFO_2, .srcBuffer = staging.raw, .dstBuffer = alias,
        .regionCount = 1, .pRegions = INFO(VkBufferCopy2, BUFFER_COPY_2, .srcOffset = 256, .dstOffset = 400, .size = 32)));
    vkCmdPipelineBarrier2(commands, INFO(VkDependencyInfo, DEPENDENCY_INFO, .memoryBarrierCount = 1,
        .pMemoryBarriers = INFO(VkMemoryBarrier2, MEMORY_BARRIER_2, 0, ALL, VK_ACCESS_MEMORY_WRITE_BIT, ALL,
            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT)));
    mix(commands, pipeline, (Range){imported, 0, BYTES}, (Range){alias, 0, BYTES}, 1);
    mix(commands, pipeline, (Range){arena.raw, 4096, BYTES}, all_y, 2);
    submit(ended(commands));
    OK(vkQueueWaitIdle(queues[0]));
    OK(vkResetEvent(device, event));
    own[17]++, staging.mapped[30]++, y.mapped[5]++;
    submit(commands);
    OK(vkQueueWaitIdle(queues[0]));
    submit(mixing(3, all_x, all_y));
}

// Counts that the device writes and overwrites, in command buffers that run twice in one batch.
static void indirect(void) {
    Buffer counts = new_buffer(256, FROM | TO | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT, 0);
    VkCommandBuffer inner = begin(VK_COMMAND_BUFFER_LEVEL_SECONDARY), first = begin(PRIMARY), outer = begin(PRIMARY);
    bind(inner, new_pipeline("mix.spv", push_layout, 5, 0), push_layout, 1, 1);
    EXTENSION(vkCmdPushDescriptorSetKHR)(inner, COMPUTE, push_layout, 0, 1, WRITE(0, 0, STORAGE, all_x, all_y));
    vkCmdDispatchIndirect(inner, counts.raw, 16);
    barrier(inner);
    // The next count of the list moves to the front.
    for (int i = 0; i < 4; i++, barrier(inner))
        vkCmdCopyBuffer(inner, counts.raw, counts.raw, 1, &(VkBufferCopy){28 + 4 * i, i ? 24 + 4 * i : 16, 4});
    vkCmdUpdateBuffer(first, counts.raw, 16, 28, (uint32_t[]){2, 1, 1, 4, 0, 3, 1});
    barrier(first);
    vkCmdExecuteCommands(outer, 2, (VkCommandBuffer[]){ended(inner), inner});
    mix(outer, new_pipeline("mix.spv", push_layout, 6, 0), all_x, all_y, 1);
    OK(vkQueueSubmit(queues[0], 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 3,
        .pCommandBuffers = (VkCommandBuffer[]){ended(first), ended(outer), outer}), 0));
}

static VkSemaphore timeline;
static VkFence fence;

// Runs once the timeline has reached `turn`, and moves it on.
static void submit_turn(VkQueue queue, VkCommandBuffer commands, uint64_t turn, VkFence fence) {
#define AT(time) INFO(VkSemaphoreSubmitInfo, SEMAPHORE_SUBMIT_INFO, .semaphore = timeline, .value = time, .stageMask = ALL)
    OK(vkQueueSubmit2(queue, 1, INFO(VkSubmitInfo2, SUBMIT_INFO_2, .waitSemaphoreInfoCount = 1, .pWaitSemaphoreInfos = AT(turn),
        .signalSemaphoreInfoCount = 1, .pSignalSemaphoreInfos = AT(turn + 1), .commandBufferInfoCount = 1,
        .pCommandBufferInfos = INFO(VkCommandBufferSubmitInfo, COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = commands)), fence));
}

static void *write_late(void *none) {
    usleep(20000);
    x.mapped[1000]++;
    OK(vkSignalSemaphore(device, INFO(VkSemaphoreSignalInfo, SEMAPHORE_SIGNAL_INFO, .semaphore = timeline, .value = 1)));
    return none;
}

// Work that is submitted before its input is written, and with two queues before the work that it follows.
static void semaphores(void) {
    pthread_t thread;
    OK(vkCreateSemaphore(device, INFO(VkSemaphoreCreateInfo, SEMAPHORE_CREATE_INFO, .pNext = INFO(VkSemaphoreTypeCreateInfo,
        SEMAPHORE_TYPE_CREATE_INFO, .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE)), 0, &timeline));
    OK(vkCreateFence(device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO), 0, &fence));
    VkCommandBuffer first = mixing(2, all_x, all_y), second = mixing(3, all_x, all_y), third = mixing(4, all_x, all_y);
    if (queues[0] != queues[1]) submit_turn(queues[1], second, 2, 0);
    OK(vkQueueSubmit(queues[0], 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &first,
        .pNext = INFO(VkTimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO, 0, 1, &(uint64_t){1}, 1, &(uint64_t){2}),
        .waitSemaphoreCount = 1, .pWaitSemaphores = &timeline, .pWaitDstStageMask = &(VkFlags){ALL},
        .signalSemaphoreCount = 1, .pSignalSemaphores = &timeline), 0));
    if (queues[0] == queues[1]) submit_turn(queues[1], second, 2, 0);
    submit_turn(queues[0], third, 3, fence);
    assert(vkGetFenceStatus(device, fence) == VK_NOT_READY && !pthread_create(&thread, 0, write_late, 0));
    OK(vkWaitForFences(device, 1, &fence, 1, UINT64_MAX));
    pthread_join(thread, 0);
}

// As a language model: weights, a prompt that ends as a token does, and then tokens of three submissions and a download.
static void tokens(int count) {
    enum { WEIGHTS = 1 << 20 };
    Buffer weights = new_buffer(WEIGHTS, 0, 1), hidden = new_buffer(BYTES, FROM | TO, 0);
    Range all = {weights.raw, 0, WEIGHTS}, state = {hidden.raw, 0, BYTES};
    VkCommandBuffer clear = begin(PRIMARY), download = begin(PRIMARY), layer = mixing(3, all, state), head = mixing(4, all, state);
    VkCommandBuffer embedding = mixing(2, all_x, state);
    vkCmdFillBuffer(clear, hidden.raw, 0, BYTES, 0);
    barrier(clear);
    vkCmdCopyBuffer(download, hidden.raw, y.raw, 1, &(VkBufferCopy){0, 0, BYTES});
    barrier(download);
    submit(ended(clear)), submit(mixing(9, all, state)), submit(head), submit(ended(download));
    for (int token = 0; OK(vkQueueWaitIdle(queues[0])), token < count; token++) {
        x.mapped[1000] = token;
        submit(embedding), submit(layer), submit(head), submit(download);
    }
}

// As a benchmark: each run gives the same result.
static void same(int count) {
    VkCommandBuffer commands = begin(PRIMARY);
    vkCmdFillBuffer(commands, y.raw, 0, BYTES, 1);
    barrier(commands);
    mix(commands, new_pipeline("mix.spv", push_layout, 5, 0), all_x, all_y, 1);
    for (ended(commands); count--;) submit(commands);
}

// A dispatch that writes through an address, and the clearing of an image, ahead of an ordinary dispatch.
static void beyond(void) {
    VkImage image;
    VkMemoryRequirements needs;
    VkImageSubresourceRange whole = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    OK(vkCreateImage(device, INFO(VkImageCreateInfo, IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = VK_FORMAT_R32_UINT,
        .extent = {4, 4, 1}, .mipLevels = 1, .arrayLayers = 1, .samples = 1, .usage = VK_IMAGE_USAGE_TRANSFER_DST_BIT), 0, &image));
    vkGetImageMemoryRequirements(device, image, &needs);
    OK(vkBindImageMemory(device, image, allocate(needs.size, needs.memoryTypeBits, 0, 0), 0));
    Buffer far = new_buffer(BYTES, VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT, 0);
    VkDeviceAddress address = vkGetBufferDeviceAddress(device, INFO(VkBufferDeviceAddressInfo, BUFFER_DEVICE_ADDRESS_INFO, .buffer = far.raw));

    VkCommandBuffer commands = begin(PRIMARY);
    bind(commands, new_pipeline("address.spv", push_layout, 1, 0), push_layout, 0, 0);
    vkCmdPushConstants(commands, push_layout, STAGE, 8, 8, &address);
    vkCmdDispatch(commands, GROUPS, 1, 1);
    vkCmdPipelineBarrier(commands, ALL, ALL, 0, 1, EVERYTHING, 0, 0, 1, INFO(VkImageMemoryBarrier, IMAGE_MEMORY_BARRIER,
        .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = image, .subresourceRange = whole));
    vkCmdClearColorImage(commands, image, VK_IMAGE_LAYOUT_GENERAL, &(VkClearColorValue){0}, 1, &whole);
    mix(commands, new_pipeline("mix.spv", push_layout, 5, 0), (Range){far.raw, 0, BYTES}, all_y, 1);
    submit(ended(commands));
}

int main(int count, char **words) {
    const VkDescriptorType dynamic = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;
    open_device();
    VkDescriptorSetLayout bias_set = set_layout(0, dynamic, 1);
    plain_layout = pipeline_layout(plain_set = set_layout(0, STORAGE, 3), bias_set);
    push_layout = pipeline_layout(set_layout(VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR, STORAGE, 3), bias_set);
    Buffer bias = new_buffer(1024, VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT, 1);
    biases = new_set(bias_set);
    vkUpdateDescriptorSets(device, 1, WRITE(biases, 0, dynamic, {bias.raw, 256, 16}), 0, 0);
    x = new_buffer(4096, 0, 1), y = new_buffer(BYTES, TO, 1);
    all_x = (Range){x.raw, 0, VK_WHOLE_SIZE}, all_y = (Range){y.raw, 0, VK_WHOLE_SIZE};

#define SCENE(function, ...) if (!strcmp(words[1], #function)) function(__VA_ARGS__)
    SCENE(descriptors);
    SCENE(memory);
    SCENE(indirect);
    SCENE(semaphores);
    SCENE(tokens, atoi(words[2]));
    SCENE(same, atoi(words[2]));
    SCENE(beyond);
    OK(vkDeviceWaitIdle(device));
    for (int i = 0; i < WORDS; i++) printf("%u\n", y.mapped[i]);
    if (count > 3) fflush(stdout), abort();
}
