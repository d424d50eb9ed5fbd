/* Slot filling: a bidirectional LSTM tags each word of a request, such as "play B-artist I-artist".
 *
 *     slots FOLDER
 *
 * The folder has train, valid and test, each with seq.in and seq.out: a sentence on each line of
 * the first, and its words' tags on that line of the second.
 */
#include <mlcore/mlcore.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 1 << 15, STEPS = 48, SLOTS = 1 << 17, WORD_SIZE = 64 };

/* Words that training saw less often than this share two tokens, from which the network learns what
 * to do with words that it never saw. */
enum { FEWEST_SIGHTINGS = 2, UNKNOWN_WORD = 0, UNKNOWN_NUMBER, FIRST_TOKEN };

/* Numbers texts as they come. */
typedef struct {
    char texts[SLOTS / 2][WORD_SIZE];
    int32_t count, slots[SLOTS]; /* a hash table of their numbers plus 1 */
} vocabulary;

typedef struct {
    int32_t words[MOST_ROWS][STEPS], tags[MOST_ROWS][STEPS], lengths[MOST_ROWS];
    int64_t count;
    mlc_dataset *rows;
} part;

static vocabulary words, tags;
static part train, valid, test;

static void require(bool is_met, const char *subject, const char *complaint) {
    if (is_met)
        return;
    fprintf(stderr, "%s: %s\n", subject, complaint);
    exit(1);
}

static int32_t number_of(vocabulary *known, const char *text) {
    uint32_t slot = 0;
    for (const char *letter = text; *letter; letter++)
        slot = (slot * 31 + (unsigned char)*letter) % SLOTS;
    for (; known->slots[slot]; slot = (slot + 1) % SLOTS)
        if (strncmp(known->texts[known->slots[slot] - 1], text, WORD_SIZE - 1) == 0)
            return known->slots[slot] - 1;
    require(known->count < SLOTS / 2, text, "one word too many");
    snprintf(known->texts[known->count], WORD_SIZE, "%s", text);
    known->slots[slot] = ++known->count;
    return known->count - 1;
}

/* Returns the number of lines. A length that is set already must be matched. */
static int64_t read_lines(int32_t (*numbers)[STEPS], int32_t *lengths, vocabulary *known,
                          const char *folder, const char *name, const char *ending) {
    char path[4096], line[STEPS * WORD_SIZE];
    snprintf(path, sizeof path, "%s/%s/seq.%s", folder, name, ending);
    FILE *file = fopen(path, "r");
    require(file, path, "cannot be opened");
    int64_t row = 0;
    for (; fgets(line, sizeof line, file); row++) {
        int32_t length = 0;
        for (char *text = strtok(line, " \r\n"); text; text = strtok(NULL, " \r\n")) {
            require(row < MOST_ROWS && length < STEPS, path, "too many lines, or words in a line");
            numbers[row][length++] = number_of(known, text);
        }
        require(length && (!lengths[row] || lengths[row] == length), path, "a line does not match");
        lengths[row] = length;
    }
    fclose(file);
    return row;
}

static int read_part(part *data, const char *folder, const char *name, mlc_error *error) {
    data->count = read_lines(data->words, data->lengths, &words, folder, name, "in");
    require(read_lines(data->tags, data->lengths, &tags, folder, name, "out") == data->count, name,
            "the files differ in length");
    const mlc_array x = mlc_matrix_i32(*data->words, data->count, STEPS);
    const mlc_array y = mlc_matrix_i32(*data->tags, data->count, STEPS);
    const mlc_array lengths = mlc_vector_i32(data->lengths, data->count);
    return mlc_dataset_new(&data->rows, &x, &y, error) ||
           mlc_dataset_set_lengths(data->rows, &lengths, error);
}

/* Replaces each word by its token, and returns how many tokens there are. */
static int32_t tokenize(void) {
    static int32_t sightings[SLOTS / 2], tokens[SLOTS / 2];
    int32_t count = FIRST_TOKEN;
    for (int64_t i = 0; i < train.count; i++)
        for (int32_t t = 0; t < train.lengths[i]; t++)
            sightings[train.words[i][t]]++;
    for (int32_t word = 0; word < words.count; word++)
        tokens[word] = sightings[word] >= FEWEST_SIGHTINGS        ? count++
                       : strpbrk(words.texts[word], "0123456789") ? UNKNOWN_NUMBER
                                                                  : UNKNOWN_WORD;
    part *parts[] = {&train, &valid, &test};
    for (int p = 0; p < 3; p++)
        for (int64_t i = 0; i < parts[p]->count; i++)
            for (int32_t t = 0; t < parts[p]->lengths[i]; t++)
                parts[p]->words[i][t] = tokens[parts[p]->words[i][t]];
    return count;
}

/* The last layer takes its width from the tags, and the loss follows from their being integers. */
static int describe(mlc_model **model, int32_t tokens, mlc_error *error) {
    char embedding[64];
    snprintf(embedding, sizeof embedding, "tokens=%d size=64", tokens);
    return mlc_model_new(model, "network",
                         "loss=cross_entropy optimizer=adam learning_rate=0.01 schedule=cosine "
                         "batch_size=64 epochs=10",
                         error) ||
           mlc_model_add(*model, "embedding", embedding, error) ||
           mlc_model_add(*model, "dropout", "rate=0.3", error) ||
           mlc_model_add(*model, "lstm", "units=96 bidirectional=true output=all", error) ||
           mlc_model_add(*model, "dropout", "rate=0.3", error) ||
           mlc_model_add(*model, "dense", "", error);
}

/* Whether the tag at step t is I-kind, after a tag of that kind. */
static bool continues(const int32_t *row, int32_t t) {
    const char *tag = tags.texts[row[t]];
    return t > 0 && tag[0] == 'I' && strcmp(tag + 1, tags.texts[row[t - 1]] + 1) == 0;
}

/* The end of the span that begins at step t, or 0. As in conlleval, a stray I-kind begins one. */
static int32_t end_of_span(const int32_t *row, int32_t length, int32_t t) {
    if (tags.texts[row[t]][0] == 'O' || continues(row, t))
        return 0;
    while (++t < length && continues(row, t))
        continue;
    return t;
}

/* A span is right if its kind and both its ends are. */
static int score(const mlc_model *model, const part *data, const char *name, mlc_error *error) {
    static int32_t guesses[MOST_ROWS][STEPS];
    const mlc_array output = mlc_matrix_i32(*guesses, data->count, STEPS);
    if (mlc_model_predict(model, data->rows, &output, error))
        return 1;
    int wanted = 0, found = 0, right = 0;
    for (int64_t i = 0; i < data->count; i++)
        for (int32_t t = 0; t < data->lengths[i]; t++) {
            const int32_t end = end_of_span(data->tags[i], data->lengths[i], t);
            const int32_t guessed = end_of_span(guesses[i], data->lengths[i], t);
            wanted += end > 0;
            found += guessed > 0;
            right += end > 0 && end == guessed &&
                     strcmp(tags.texts[data->tags[i][t]] + 1, tags.texts[guesses[i][t]] + 1) == 0;
        }
    printf("%s span F1 %.4f: %d right of %d found and %d wanted\n", name,
           right ? 2.0 * right / (found + wanted) : 0, right, found, wanted);
    return 0;
}

int main(int argc, char **argv) {
    require(argc == 2, "usage", "slots FOLDER");
    mlc_error error;
    mlc_model *model = NULL;
    const int failed =
        read_part(&train, argv[1], "train", &error) ||
        read_part(&valid, argv[1], "valid", &error) || read_part(&test, argv[1], "test", &error) ||
        describe(&model, tokenize(), &error) || mlc_model_fit(model, train.rows, NULL, &error) ||
        score(model, &valid, "Validation", &error) || score(model, &test, "Test", &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    mlc_model_free(model);
    mlc_dataset_free(train.rows);
    mlc_dataset_free(valid.rows);
    mlc_dataset_free(test.rows);
    return failed;
}
