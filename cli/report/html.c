// A profile as one web page, with no script: the graph beside the table, each linking to the other.
#include "base/files.h"
#include "report/describe.h"
#include "report/diagram.h"
#include "report/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// In pixels.
enum {
    BOX_WIDTH = 190,
    BOX_HEIGHT = 40,
    LANE_PITCH = 206,
    ROW_PITCH = 60,
    MARGIN = 12
};

static const char style[] =
    "*{box-sizing:border-box}"
    "body{margin:0;height:100vh;display:flex;flex-direction:column;color:#1d2530;background:#fff;"
    "font:13px/1.45 system-ui,sans-serif}"
    "header{padding:12px 16px;border-bottom:1px solid #d5d8dc}"
    "h1{margin:0;font-size:18px;overflow-wrap:anywhere}p{margin:4px 0 0}"
    "main{flex:1;display:flex;min-height:0}"
    "#graph{flex:none;max-width:45%;overflow:auto;background:#f7f8fa;border-right:1px solid "
    "#d5d8dc}"
    "#steps{flex:1;overflow:auto}"
    "@media(max-width:800px){main{flex-direction:column}#graph{max-width:none;height:45%}}"
    ".chip{padding:1px 7px;border-radius:9px;white-space:nowrap}"
    ".ramp{display:inline-block;width:90px;height:10px;border:1px solid #aab;"
    "background:linear-gradient(90deg,#fff,#ff8a3c)}"
    "table{border-collapse:collapse;width:100%;white-space:nowrap}"
    "th{position:sticky;top:0;background:#fff;box-shadow:0 1px #d5d8dc}"
    "th,td{padding:4px 8px;text-align:left}td{border-bottom:1px solid #eef1f5}"
    ":is(th,td):nth-child(-n+5){text-align:right;font-variant-numeric:tabular-nums}"
    "tr,svg a{scroll-margin:30vh}tr:target{background:#fff3c4}td a{color:#1a5fb4}"
    "svg{display:block}svg text{font-size:11px;fill:#1d2530}"
    "svg path{fill:none;stroke:#8a94a3;stroke-width:1.3}marker path{fill:#8a94a3;stroke:none}"
    ".box{stroke:#8a94a3}a:target .box,a:hover .box{stroke:#1a5fb4;stroke-width:3}";

typedef struct page {
    FILE *stream;
    const profile *times;
    double *seconds; // Of each step, in the order of the run.
    double slowest_seconds;
} page;

static double share_of(const page *out, double seconds) {
    return out->times->total_seconds > 0 ? 100 * seconds / out->times->total_seconds : 0;
}

// From white to orange at the slowest step.
static phrase heat_colour(const page *out, double seconds) {
    const double heat = out->slowest_seconds > 0 ? seconds / out->slowest_seconds : 0;
    return phrase_format("#ff%02x%02x", (int)(255 - 117 * heat), (int)(255 - 195 * heat));
}

static void write_element(FILE *stream, const char *opening, const char *text,
                          const char *closing) {
    fputs(opening, stream);
    text_print_markup(stream, text);
    fputs(closing, stream);
}

static void write_chip(FILE *stream, const char *backend) {
    fprintf(stream, "<span class=chip style=\"background:%s\"", backend_colour(backend));
    write_element(stream, ">", backend, "</span>");
}

// ---- The graph ----------------------------------------------------------------------------------

// Each box has a row of its own. It keeps its lane until its last reader, so that its arrows run
// straight down and cross no box. Returns each box's lane, for the caller to free.
static size_t *assign_lanes(const diagram *drawing, size_t *out_lane_count) {
    size_t *last_readers = allocate(drawing->box_count, sizeof *last_readers);
    for (size_t i = 0; i < drawing->arrow_count; i++) {
        last_readers[drawing->arrows[i].from] = drawing->arrows[i].to;
    }
    size_t *lanes = allocate(drawing->box_count, sizeof *lanes);
    size_t *free_from_row = allocate(drawing->box_count, sizeof *free_from_row);
    *out_lane_count = 0;
    for (size_t row = 0; row < drawing->box_count; row++) {
        while (free_from_row[lanes[row]] > row) {
            lanes[row]++;
        }
        free_from_row[lanes[row]] = last_readers[row];
        *out_lane_count += lanes[row] == *out_lane_count;
    }
    free(free_from_row);
    free(last_readers);
    return lanes;
}

static void write_arrow(FILE *stream, const arrow *link, const size_t *lanes) {
    const size_t from_x = lanes[link->from] * LANE_PITCH + BOX_WIDTH / 2;
    const size_t to_x = lanes[link->to] * LANE_PITCH + BOX_WIDTH / 2;
    const size_t end_y = link->to * ROW_PITCH;
    const size_t bend_y = end_y - (ROW_PITCH - BOX_HEIGHT);
    fprintf(stream,
            "<path marker-end=\"url(#tip)\" d=\"M%zu %zuV%zuC%zu %zu %zu %zu %zu %zuV%zu\"/>\n",
            from_x, link->from * ROW_PITCH + BOX_HEIGHT, bend_y, from_x, end_y - 4, to_x,
            bend_y + 2, to_x, end_y - 4, end_y);
}

static void write_box_text(FILE *stream, const char *title, const char *detail) {
    write_element(stream, "<text x=16 y=16 font-weight=600>", phrase_format("%.26s", title).text,
                  "</text>");
    write_element(stream, "<text x=16 y=31>", phrase_format("%.30s", detail).text, "</text>");
}

static void write_step_box(const page *out, const box *item) {
    FILE *stream = out->stream;
    const ulna_step *step = item->step;
    const size_t index = item->step_index;
    const double seconds = out->seconds[index];
    fprintf(stream, "<a id=box%zu href=\"#row%zu\">", index, index);
    write_element(stream, "<title>", step_layers_phrase(step).text, "\n");
    write_element(stream, "", step_shapes_phrase(step).text, "\n");
    for (size_t i = 0; i < ulna_step_node_count(step); i++) {
        write_element(stream, "", node_parameters_phrase(ulna_step_node(step, i)).text, "\n");
    }
    const char *reason = ulna_step_fallback_reason(step);
    write_element(stream, "", reason ? reason : "", "</title>");
    fprintf(stream, "<rect class=box width=%d height=%d rx=5 fill=\"%s\"/>", BOX_WIDTH, BOX_HEIGHT,
            heat_colour(out, seconds).text);
    fprintf(stream, "<rect x=1 y=1 width=9 height=%d rx=4 fill=\"%s\"/>", BOX_HEIGHT - 2,
            backend_colour(ulna_step_backend(step)));
    write_box_text(stream, phrase_format("%zu %s", index, ulna_step_operators(step)).text,
                   phrase_format("%s, %.1f%%, %s", phrase_seconds(seconds).text,
                                 share_of(out, seconds), ulna_step_backend(step))
                       .text);
    fputs("</a>", stream);
}

static void write_graph(const page *out) {
    FILE *stream = out->stream;
    diagram drawing = diagram_of_steps(out->times->engine->session);
    size_t lane_count;
    size_t *lanes = assign_lanes(&drawing, &lane_count);
    fprintf(stream,
            "<div id=graph><svg width=%zu height=%zu aria-label=\"The steps as a graph\">"
            "<marker id=tip refX=4 refY=3 markerWidth=5 markerHeight=6 orient=auto>"
            "<path d=\"M0 0L5 3L0 6z\"/></marker><g transform=\"translate(%d %d)\">\n",
            lane_count * LANE_PITCH + MARGIN, drawing.box_count * ROW_PITCH + MARGIN, MARGIN,
            MARGIN);
    for (size_t i = 0; i < drawing.arrow_count; i++) {
        write_arrow(stream, &drawing.arrows[i], lanes);
    }
    for (size_t row = 0; row < drawing.box_count; row++) {
        const box *item = &drawing.boxes[row];
        fprintf(stream, "<g transform=\"translate(%zu %zu)\">", lanes[row] * LANE_PITCH,
                row * ROW_PITCH);
        if (item->step) {
            write_step_box(out, item);
        } else {
            fprintf(stream, "<rect class=box width=%d height=%d rx=20 fill=\"%s\"/>", BOX_WIDTH,
                    BOX_HEIGHT, backend_colour(NULL));
            write_box_text(stream, name_phrase(ulna_tensor_name(item->port)).text,
                           tensor_phrase(item->port).text);
        }
        fputs("</g>\n", stream);
    }
    fputs("</g></svg></div>\n", stream);
    free(lanes);
    diagram_free(&drawing);
}

// ---- The rest of the page -----------------------------------------------------------------------

static void write_row(const page *out, const cost *spent) {
    FILE *stream = out->stream;
    fprintf(stream,
            "<tr id=row%zu><td><a href=\"#box%zu\">%zu</a><td style=\"background:%s\">%s<td>%.1f%%"
            "<td>%s<td>%s<td>",
            spent->index, spent->index, spent->index, heat_colour(out, spent->seconds).text,
            phrase_seconds(spent->seconds).text, share_of(out, spent->seconds),
            rate_phrase(spent->operations, spent->seconds).text,
            rate_phrase(spent->bytes, spent->seconds).text);
    write_chip(stream, ulna_step_backend(spent->step));
    write_element(stream, "<td>", ulna_step_kernel(spent->step), "");
    write_element(stream, "<td>", ulna_step_operators(spent->step), "");
    write_element(stream, "<td>", step_shapes_phrase(spent->step).text, "");
    write_element(stream, "<td>", step_layers_phrase(spent->step).text, "\n");
}

static void write_backend_shares(const page *out) {
    const profile *times = out->times;
    bool *is_counted = allocate(times->count, sizeof *is_counted);
    for (size_t first = 0; first < times->count; first++) {
        if (is_counted[first]) {
            continue;
        }
        const char *backend = ulna_step_backend(times->steps[first].step);
        double seconds = 0;
        for (size_t i = first; i < times->count; i++) {
            if (strcmp(ulna_step_backend(times->steps[i].step), backend) == 0) {
                is_counted[i] = true;
                seconds += times->steps[i].seconds;
            }
        }
        write_chip(out->stream, backend);
        fprintf(out->stream, " %.1f%% &emsp;", share_of(out, seconds));
    }
    free(is_counted);
}

static void write_header(const page *out) {
    const profile *times = out->times;
    const char *name = path_name(times->engine->path);
    write_element(out->stream,
                  "<!doctype html><html lang=en><meta charset=utf-8>"
                  "<meta name=viewport content=\"width=device-width\"><title>",
                  name, "</title>\n");
    fprintf(out->stream, "<style>%s</style>\n", style);
    write_element(out->stream, "<header><h1>", name, "</h1>");
    fprintf(out->stream,
            "<p>A run takes <b>%s</b> in %s (the %s of %s). Loading took %s, and "
            "compiling %s.<p>",
            phrase_seconds(times->run_seconds).text, phrase_count(times->count, "step").text,
            times->statistic, phrase_count(times->run_count, "run").text,
            phrase_seconds(times->engine->load_seconds).text,
            phrase_seconds(times->engine->compile_seconds).text);
    write_backend_shares(out);
    fprintf(out->stream, "0 <span class=ramp></span> %s</header>\n",
            phrase_seconds(out->slowest_seconds).text);
}

void profile_write_html(FILE *stream, const profile *times) {
    page out = {stream, times, .seconds = allocate(times->count, sizeof(double))};
    for (size_t i = 0; i < times->count; i++) {
        out.seconds[times->steps[i].index] = times->steps[i].seconds;
        out.slowest_seconds = fmax(out.slowest_seconds, times->steps[i].seconds);
    }
    write_header(&out);
    fputs("<main>", stream);
    write_graph(&out);
    fputs("<div id=steps><table><tr><th>Step<th>Time<th>Share<th>GFLOP/s<th>GB/s<th>Back end"
          "<th>Kernel<th>Operators<th>Shapes<th>Layers\n",
          stream);
    for (size_t i = 0; i < times->count; i++) {
        write_row(&out, &times->steps[i]);
    }
    fputs("</table></div></main></html>\n", stream);
    free(out.seconds);
}
