// Runs a segment: finds or makes its plan, fills in the addresses, and runs the steps.
#include "platform/platform.h"
#include "runtime/cache.h"
#include "runtime/plan.h"

enum {
    KEPT_PLANS = 4
};

static bool fits(const ulna_session *session, ulna_plan *plan, const ulna_instruction *segment) {
    if (plan->is_single_use) {
        return false;
    }
    for (int i = 0; i < segment->import_count; i++) {
        const ulna_port *port = &plan->imports[i];
        if ((port->cache != port->value->cache && !segment->imports[i].tensor->producer) ||
            port->is_on_device != (port->value->tensor.device_buffer != NULL)) {
            return false;
        }
    }
    for (int i = 0; i < segment->export_count; i++) {
        const ulna_port *port = &plan->exports[i];
        if (!port->may_stay &&
            port->is_on_device != (port->value->external.device_buffer != NULL)) {
            return false;
        }
    }
    bool has_room = ulna_plan_adapt(session, plan, segment);
    for (int i = 0; i < plan->cache_count; i++) {
        has_room = has_room && ulna_cache_port_fits(&plan->caches[i]);
    }
    return has_room;
}

// A loop whose shapes change goes through many plans in one profiled run.
static void pass_on_times(const ulna_plan *from, const ulna_plan *to) {
    const bool are_alike = from && from->step_count == to->step_count;
    for (int i = 0; i < to->step_count; i++) {
        to->steps[i].start = are_alike ? from->steps[i].start : 0;
        to->steps[i].seconds = are_alike ? from->steps[i].seconds : 0;
    }
}

// Brings a plan that fits to the front of the segment's list.
static ulna_status choose_plan(ulna_session *session, const ulna_frame *frame, int32_t index,
                               ulna_cancellation *cancellation, ulna_error *error) {
    const ulna_instruction *segment = &frame->program->instructions[index];
    ulna_plan **front = &frame->plans[index];
    ulna_plan **link = front;
    ulna_plan **oldest = front;
    int count = 0;
    for (; *link && !fits(session, *link, segment); link = &(*link)->next, count++) {
        oldest = link;
    }
    ulna_plan *plan = *link;
    if (plan && link == front) {
        return ULNA_OK;
    }
    if (plan) {
        *link = plan->next;
    } else {
        ULNA_TRY(ulna_plan_create(session, frame, segment, *front, cancellation, &plan, error));
    }
    pass_on_times(*front, plan);
    if (count == KEPT_PLANS || (count && (*oldest)->is_single_use && !(*oldest)->next)) {
        ulna_plans_free(*oldest);
        *oldest = NULL;
    }
    plan->next = *front;
    *front = plan;
    return ULNA_OK;
}

static ulna_status grow_device_arena(ulna_session *session, size_t bytes, ulna_error *error) {
    ulna_value *arena = &session->device_arena;
    if (arena->tensor.device_buffer) {
        session->device->release(session->device_queue, arena->tensor.device_buffer);
    }
    *arena = (ulna_value){0};
    void *buffer;
    ULNA_TRY(session->device->allocate(session->device_queue, bytes, &buffer, error));
    arena->tensor.device_buffer = buffer;
    arena->capacity_bytes = bytes;
    return ULNA_OK;
}

static ulna_status reserve_arenas(ulna_session *session, const ulna_plan *plan, ulna_error *error) {
    ulna_value *host = &session->host_arena;
    if (!host->buffer || plan->host_bytes > host->capacity_bytes) {
        session->arena_moves++;
        ULNA_TRY(ulna_value_reserve(host, plan->host_bytes, session->memory, error));
        // With several threads, much of the scratch memory is only there to keep them apart.
        ulna_memory_prefault(session->memory, host->buffer,
                             ulna_pool_threads(&session->pool) > 1 ? plan->scratch_offset_bytes
                                                                   : plan->host_bytes);
    }
    if (plan->device_bytes > session->device_arena.capacity_bytes) {
        session->arena_moves++;
        ULNA_TRY(grow_device_arena(session, plan->device_bytes, error));
    }
    ulna_value_note_need(host, plan->host_bytes);
    ulna_value_note_need(&session->device_arena, plan->device_bytes);
    return ULNA_OK;
}

static ulna_status place_export(const ulna_session *session, const ulna_plan *plan,
                                const ulna_port *port, ulna_error *error) {
    ulna_value *value = port->value;
    if (port->cache) {
        ulna_cache_hold(port->cache, &port->tensor->shape, value);
        return ULNA_OK;
    }
    value->tensor.shape = port->tensor->shape;
    if (port->may_stay && port->is_on_device) {
        return ulna_value_reserve_on_device(session, value, error);
    }
    return ulna_external_exists(&value->external)
               ? ulna_value_use_external(value, &value->external, ulna_tensor_bytes(port->tensor),
                                         error)
               : ulna_value_reserve(value, ulna_reserved_bytes(plan, port->tensor), session->memory,
                                    error);
}

static ulna_status bind(ulna_session *session, ulna_plan *plan, int export_count,
                        ulna_error *error) {
    for (int i = 0; i < plan->cache_count; i++) {
        ULNA_TRY(ulna_cache_port_bind(session, &plan->caches[i], error));
    }
    for (int i = 0; i < export_count; i++) {
        ULNA_TRY(place_export(session, plan, &plan->exports[i], error));
    }
    ULNA_TRY(reserve_arenas(session, plan, error));
    const bool have_moved = plan->arena_moves != session->arena_moves;
    plan->arena_moves = session->arena_moves;
    for (int i = 0; i < (have_moved ? plan->address_count : plan->port_address_count); i++) {
        const ulna_address *address = &plan->addresses[i];
        const ulna_tensor *base = address->base;
        ulna_tensor *tensor = address->tensor;
        tensor->data = base->data ? (char *)base->data + address->offset_bytes : NULL;
        tensor->device_buffer = base->device_buffer;
        tensor->device_offset_bytes = base->device_offset_bytes + address->offset_bytes;
    }
    return ULNA_OK;
}

static ulna_status run_timed(const ulna_session *session, ulna_step *step,
                             const ulna_run_context *context, ulna_error *error) {
    const bool is_marked = step->is_on_device && session->device->mark;
    if (is_marked) {
        ULNA_TRY(session->device->mark(session->device_queue, &step->seconds, error));
    }
    const double start = ulna_clock_seconds();
    const ulna_status status = step->spec.run(step->spec.state, context, error);
    step->seconds += is_marked ? 0 : ulna_clock_seconds() - start;
    step->start = step->start > 0 ? step->start : start;
    return status;
}

// `*is_device_busy` says whether the device has work that the host has not waited for.
static ulna_status run_steps(ulna_session *session, const ulna_plan *plan, bool *is_device_busy,
                             ulna_error *error) {
    ulna_run_context context = {.pool = &session->pool,
                                .memory = session->memory,
                                .scratch = (char *)session->host_arena.buffer +
                                           plan->scratch_offset_bytes};
    for (ulna_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!step->spec.run) {
            continue;
        }
        const bool must_wait = *is_device_busy && !step->is_on_device;
        *is_device_busy = step->is_on_device;
        if (must_wait) {
            ULNA_TRY(session->device->finish(session->device_queue, error));
        }
        context.queue = step->queue;
        ulna_status status = session->is_profiling
                                 ? run_timed(session, step, &context, error)
                                 : step->spec.run(step->spec.state, &context, error);
        // A step that was cut short may have failed for that reason alone.
        if (ulna_should_stop(&session->cancellation)) {
            status = ulna_cancellation_check(&session->cancellation, error);
        }
        if (status != ULNA_OK) {
            return ulna_blame(step->first->origins, status, error);
        }
    }
    return ULNA_OK;
}

static ulna_status bring_keys_to_host(const ulna_session *session, const ulna_frame *frame,
                                      const ulna_instruction *segment, ulna_error *error) {
    for (int i = 0; session->device && i < segment->import_count; i++) {
        if (segment->imports[i].is_key) {
            ulna_value *key = ulna_frame_value(frame, segment->imports[i].tensor);
            ULNA_TRY(ulna_value_bring_to_host(session, key, session->memory, error));
        }
    }
    return ULNA_OK;
}

ulna_status ulna_segment_run(ulna_session *session, const ulna_frame *frame, int32_t index,
                             ulna_error *error) {
    ULNA_TRY(bring_keys_to_host(session, frame, &frame->program->instructions[index], error));
    ULNA_TRY(choose_plan(session, frame, index, &session->cancellation, error));
    ulna_plan *plan = frame->plans[index];
    ULNA_TRY(bind(session, plan, frame->program->instructions[index].export_count, error));
    bool is_device_busy = false;
    const ulna_status status = run_steps(session, plan, &is_device_busy, error);
    return is_device_busy ? ulna_device_await(session, status, error) : status;
}

static bool can_plan(const ulna_frame *frame, const ulna_instruction *segment) {
    for (int i = 0; i < segment->import_count; i++) {
        const ulna_tensor *given = &ulna_frame_value(frame, segment->imports[i].tensor)->tensor;
        if (!ulna_shape_is_known(&given->shape) || (segment->imports[i].is_key && !given->data)) {
            return false;
        }
    }
    return true;
}

ulna_status ulna_segment_plan(ulna_session *session, const ulna_frame *frame, int32_t index,
                              ulna_error *error) {
    const ulna_instruction *segment = &frame->program->instructions[index];
    for (int i = 0; i < segment->export_count; i++) {
        ulna_value_borrow(ulna_frame_value(frame, segment->exports[i]), segment->exports[i]);
    }
    if (!can_plan(frame, segment)) {
        return ULNA_OK;
    }
    ULNA_TRY(choose_plan(session, frame, index, NULL, error));
    for (int i = 0; i < segment->export_count; i++) {
        const ulna_port *port = &frame->plans[index]->exports[i];
        const ulna_tensor planned = {
            .type = port->tensor->type, .shape = port->tensor->shape, .data = (void *)port->known};
        ulna_value_borrow(port->value, &planned);
        if (port->known) {
            ULNA_TRY(ulna_value_copy(port->value, &planned, session->memory, error));
        } else if (port->may_stay && port->is_on_device) {
            ULNA_TRY(ulna_value_reserve_on_device(session, port->value, error));
        }
    }
    return ULNA_OK;
}
