// Runs steps.comp on the first device: vulkan SPIRV QUEUE_FAMILY [no-barrier]

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define OK(call) assert((call) == VK_SUCCESS)
#define INFO(type, tag, ...) &(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__}

int main(int count, char **words) {
    static uint32_t code[1 << 14];
    size_t code_bytes = fread(code, 1, sizeof code, fopen(words[1], "rb"));
    uint32_t family = atoi(words[2]), one = 1;

    VkInstance instance;
    VkPhysicalDevice gpu;
    VkDevice device;
    VkQueue queue;
    OK(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO), 0, &instance));
    assert(vkEnumeratePhysicalDevices(instance, &one, &gpu) >= 0 && one == 1);
    OK(vkCreateDevice(gpu, INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
        .pQueueCreateInfos = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = family, .queueCount = 1, .pQueuePriorities = &(float){1})), 0, &device));
    vkGetDeviceQueue(device, family, 0, &queue);

    VkPhysicalDeviceMemoryProperties memories;
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint32_t *data, type = 0;
    vkGetPhysicalDeviceMemoryProperties(gpu, &memories);
    while (!(memories.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)) type++;
    OK(vkCreateBuffer(device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = 4096,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT), 0, &buffer));
    OK(vkAllocateMemory(device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO,
        .allocationSize = 4096, .memoryTypeIndex = type), 0, &memory));
    OK(vkBindBufferMemory(device, buffer, memory, 0));
    OK(vkMapMemory(device, memory, 0, 4096, 0, (void **)&data));

    const VkDescriptorType storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    const VkShaderStageFlagBits stage = VK_SHADER_STAGE_COMPUTE_BIT;
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool sets;
    VkDescriptorSet set;
    VkPipelineLayout layout;
    VkShaderModule module;
    VkPipeline pipeline;
    OK(vkCreateDescriptorSetLayout(device, INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1, .pBindings = &(VkDescriptorSetLayoutBinding){0, storage, 1, stage}), 0, &set_layout));
    OK(vkCreateDescriptorPool(device, INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &(VkDescriptorPoolSize){storage, 1}), 0, &sets));
    OK(vkAllocateDescriptorSets(device, INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = sets, .descriptorSetCount = 1, .pSetLayouts = &set_layout), &set));
    vkUpdateDescriptorSets(device, 1, INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = set,
        .descriptorCount = 1, .descriptorType = storage,
        .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 0, 4096}), 0, 0);
    OK(vkCreatePipelineLayout(device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1, .pSetLayouts = &set_layout,
        .pushConstantRangeCount = 1, .pPushConstantRanges = &(VkPushConstantRange){stage, 0, 4}), 0, &layout));
    OK(vkCreateShaderModule(device, INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO,
        .codeSize = code_bytes, .pCode = code), 0, &module));
    OK(vkCreateComputePipelines(device, 0, 1, INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
        .layout = layout, .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
            .stage = stage, .module = module, .pName = "main")), 0, &pipeline));

    VkCommandPool pool;
    VkCommandBuffer commands;
    OK(vkCreateCommandPool(device, INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO,
        .queueFamilyIndex = family), 0, &pool));
    OK(vkAllocateCommandBuffers(device, INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool, .commandBufferCount = 1), &commands));
    OK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, 0);
    vkCmdPushConstants(commands, layout, stage, 0, 4, &(uint32_t){0});
    vkCmdDispatch(commands, 1, 1, 1);
    if (count == 3)
        vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, 0,
            1, INFO(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                .dstAccessMask = VK_ACCESS_INDIRECT_COMMAND_READ_BIT), 0, 0, 0, 0);
    vkCmdPushConstants(commands, layout, stage, 0, 4, &(uint32_t){1});
    vkCmdDispatchIndirect(commands, buffer, 0);
    OK(vkEndCommandBuffer(commands));

    // RADV makes sync files of a submission that has no commands.
    VkSemaphore semaphore;
    OK(vkCreateSemaphore(device, INFO(VkSemaphoreCreateInfo, SEMAPHORE_CREATE_INFO), 0, &semaphore));
    OK(vkQueueSubmit(queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands,
        .signalSemaphoreCount = 1, .pSignalSemaphores = &semaphore), 0));
    OK(vkQueueSubmit(queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .waitSemaphoreCount = 1, .pWaitSemaphores = &semaphore,
        .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT}), 0));
    OK(vkQueueWaitIdle(queue));
    printf("%u %u %u\n", data[4], data[4 + 383], data[4 + 384]);
}
