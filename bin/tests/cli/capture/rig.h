// The plumbing of program.c: one device with two queues, buffers, pipelines and command buffers.

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define OK(call) assert((call) == VK_SUCCESS)
#define INFO(type, tag, ...) &(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__}
#define EXTENSION(name) ((PFN_##name)vkGetDeviceProcAddr(device, #name))
#define COMPUTE VK_PIPELINE_BIND_POINT_COMPUTE
#define STAGE VK_SHADER_STAGE_COMPUTE_BIT
#define STORAGE VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
#define ALL VK_PIPELINE_STAGE_ALL_COMMANDS_BIT

typedef VkDescriptorBufferInfo Range;
typedef struct { VkBuffer raw; VkDeviceMemory memory; uint32_t *mapped; } Buffer;

static VkInstance instance;
static VkPhysicalDevice gpu;
static VkDevice device;
static VkQueue queues[2];
static VkCommandPool pool;
static VkDescriptorPool sets;
static uint32_t subgroup_size;
static int has_robustness_control;

static int has(const char *extension) {
    static VkExtensionProperties all[512];
    uint32_t count = 512;
    OK(vkEnumerateDeviceExtensionProperties(gpu, 0, &count, all));
    while (count--) if (!strcmp(all[count].extensionName, extension)) return 1;
    return 0;
}

static void open_device(void) {
    uint32_t one = 1, family = 0, count = 8;
    VkQueueFamilyProperties families[8];
    OK(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO,
        .pApplicationInfo = INFO(VkApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3),
        .enabledExtensionCount = 1, .ppEnabledExtensionNames = (const char *[]){"VK_EXT_debug_utils"}), 0, &instance));
    assert(vkEnumeratePhysicalDevices(instance, &one, &gpu) >= 0 && one == 1);
    vkGetPhysicalDeviceQueueFamilyProperties(gpu, &count, families);
    while (count--) if (families[count].queueFlags & VK_QUEUE_COMPUTE_BIT && families[count].queueCount > 1) family = count;
    uint32_t queue_count = families[family].queueCount > 1 ? 2 : 1;

    VkPhysicalDeviceVulkan13Properties limits = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    vkGetPhysicalDeviceProperties2(gpu, INFO(VkPhysicalDeviceProperties2, PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &limits));
    subgroup_size = limits.minSubgroupSize;
    has_robustness_control = has("VK_EXT_pipeline_robustness");
    const char *extensions[] = {"VK_KHR_push_descriptor", "VK_EXT_external_memory_host", "VK_EXT_pipeline_robustness"};
    void *robustness = INFO(VkPhysicalDevicePipelineRobustnessFeaturesEXT, PHYSICAL_DEVICE_PIPELINE_ROBUSTNESS_FEATURES_EXT,
        .pipelineRobustness = 1);
    OK(vkCreateDevice(gpu, INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO,
        .pNext = INFO(VkPhysicalDeviceVulkan12Features, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = 1,
            .bufferDeviceAddress = 1, .pNext = INFO(VkPhysicalDeviceVulkan13Features, PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                .synchronization2 = 1, .subgroupSizeControl = 1, .pNext = has_robustness_control ? robustness : 0)),
        .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.robustBufferAccess = 1},
        .enabledExtensionCount = 2 + has_robustness_control, .ppEnabledExtensionNames = extensions, .queueCreateInfoCount = 1,
        .pQueueCreateInfos = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = family,
            .queueCount = queue_count, .pQueuePriorities = (float[]){1, 1})), 0, &device));
    for (int i = 0; i < 2; i++) vkGetDeviceQueue(device, family, i % queue_count, &queues[i]);
    OK(vkCreateCommandPool(device, INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family), 0, &pool));
    OK(vkCreateDescriptorPool(device, INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 16,
        .poolSizeCount = 2, .pPoolSizes = (VkDescriptorPoolSize[]){{STORAGE, 48}, {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1}}),
        0, &sets));
}

static void name(VkObjectType type, void *object, const char *text) {
    OK(EXTENSION(vkSetDebugUtilsObjectNameEXT)(device, INFO(VkDebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
        .objectType = type, .objectHandle = (uint64_t)object, .pObjectName = text)));
}

static VkDeviceMemory allocate(VkDeviceSize size, uint32_t types, VkMemoryPropertyFlags flags, const void *next) {
    VkPhysicalDeviceMemoryProperties all;
    VkDeviceMemory memory;
    uint32_t type = 0;
    vkGetPhysicalDeviceMemoryProperties(gpu, &all);
    while (!(types >> type & 1) || (all.memoryTypes[type].propertyFlags & flags) != flags) type++;
    OK(vkAllocateMemory(device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .pNext = next, .allocationSize = size,
        .memoryTypeIndex = type), 0, &memory));
    return memory;
}

static VkBuffer buffer_in(VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size, VkFlags usage, const void *next) {
    VkBuffer buffer;
    OK(vkCreateBuffer(device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .pNext = next, .size = size,
        .usage = usage | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT), 0, &buffer));
    OK(vkBindBufferMemory(device, buffer, memory, offset));
    return buffer;
}

// A mapped one starts with numbers that all differ.
static Buffer new_buffer(VkDeviceSize size, VkFlags usage, int is_mapped) {
    static uint32_t state;
    Buffer it = {.memory = allocate(size, ~0u, is_mapped ? VK_MEMORY_PROPERTY_HOST_COHERENT_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
        INFO(VkMemoryAllocateFlagsInfo, MEMORY_ALLOCATE_FLAGS_INFO, .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT))};
    it.raw = buffer_in(it.memory, 0, size, usage, 0);
    if (is_mapped) OK(vkMapMemory(device, it.memory, 0, VK_WHOLE_SIZE, 0, (void **)&it.mapped));
    for (size_t i = 0; is_mapped && i < size / 4; i++) it.mapped[i] = state = state * 1664525 + 1013904223;
    return it;
}

static VkDescriptorSetLayout set_layout(VkFlags flags, VkDescriptorType type, uint32_t count) {
    VkDescriptorSetLayout layout;
    VkDescriptorSetLayoutBinding bindings[] = {{0, type, 1, STAGE}, {2, type, 1, STAGE}, {1, type, 1, STAGE}};
    OK(vkCreateDescriptorSetLayout(device, INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .flags = flags, .bindingCount = count, .pBindings = bindings), 0, &layout));
    return layout;
}

static VkDescriptorSet new_set(VkDescriptorSetLayout layout) {
    VkDescriptorSet set;
    OK(vkAllocateDescriptorSets(device, INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = sets, .descriptorSetCount = 1, .pSetLayouts = &layout), &set));
    return set;
}

static VkPipelineLayout pipeline_layout(VkDescriptorSetLayout first, VkDescriptorSetLayout second) {
    VkPipelineLayout layout;
    OK(vkCreatePipelineLayout(device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 2,
        .pSetLayouts = (VkDescriptorSetLayout[]){first, second}, .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){STAGE, 0, 16}), 0, &layout));
    return layout;
}

// With INLINE in the environment, no shader module is made.
static VkPipeline new_pipeline(const char *file, VkPipelineLayout layout, int factor, const void *next) {
    static uint32_t code[1 << 14];
    VkShaderModuleCreateInfo *source = INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, .pCode = code,
        .codeSize = fread(code, 1, sizeof code, fopen(file, "rb")));
    VkShaderModule module = 0;
    VkPipeline pipeline;
    if (getenv("INLINE")) source->pNext = next, next = source;
    else OK(vkCreateShaderModule(device, source, 0, &module));
    OK(vkCreateComputePipelines(device, 0, 1, INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO, .layout = layout,
        .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .pNext = next, .stage = STAGE,
            .module = module, .pName = "main", .pSpecializationInfo = &(VkSpecializationInfo){3,
                (VkSpecializationMapEntry[]){{5, 0, 4}, {0, 4, 4}, {99, 4, 4}}, 8, (int[]){factor, 32}})), 0, &pipeline));
    vkDestroyShaderModule(device, module, 0);
    return pipeline;
}

static VkCommandBuffer begin(VkCommandBufferLevel level) {
    VkCommandBuffer commands;
    OK(vkAllocateCommandBuffers(device, INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool,
        .level = level, .commandBufferCount = 1), &commands));
    OK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
        .pInheritanceInfo = INFO(VkCommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO))));
    return commands;
}

#define EVERYTHING INFO(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT, \
    .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT)

static void barrier(VkCommandBuffer commands) {
    vkCmdPipelineBarrier(commands, ALL, ALL | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, EVERYTHING, 0, 0, 0, 0);
}

static void submit(VkCommandBuffer commands) {
    OK(vkQueueSubmit(queues[0], 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands), 0));
}
