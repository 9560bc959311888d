// SPDX-License-Identifier: GPL-2.0-only
/*
 * The words of a line that was written to a control file.
 */
#include <linux/inet.h>
#include <linux/nsproxy.h>
#include <refverbs/compat.h>
#include <refverbs/control.h>

const char *rfv_word(struct rfv_words *words)
{
	rfv_words_require(words, words->left);
	if (!words->left)
		return "";
	words->left--;
	return *words->next++;
}
EXPORT_SYMBOL_GPL(rfv_word);

int rfv_words_dispatch(struct rfv_words *words, const struct rfv_command *commands)
{
	const char *name = rfv_word(words);

	for (; commands->name; commands++)
		if (!strcmp(commands->name, name))
			return commands->run(words);
	return -EINVAL;
}
EXPORT_SYMBOL_GPL(rfv_words_dispatch);

bool rfv_word_is_default(struct rfv_words *words)
{
	bool is_default = words->left && !strcmp(*words->next, "-");

	if (is_default)
		rfv_word(words);
	return is_default;
}
EXPORT_SYMBOL_GPL(rfv_word_is_default);

void rfv_word_copy(struct rfv_words *words, char *to, size_t size)
{
	rfv_words_require(words, strscpy(to, rfv_word(words), size) >= 0);
}
EXPORT_SYMBOL_GPL(rfv_word_copy);

u64 rfv_word_number(struct rfv_words *words, u64 min, u64 max)
{
	u64 number;
	bool good = !kstrtou64(rfv_word(words), 10, &number) && number >= min && number <= max;

	rfv_words_require(words, good);
	return good ? number : min;
}
EXPORT_SYMBOL_GPL(rfv_word_number);

u64 rfv_word_hex(struct rfv_words *words)
{
	u64 number = 0;

	rfv_words_require(words, !kstrtou64(rfv_word(words), 16, &number));
	return number;
}
EXPORT_SYMBOL_GPL(rfv_word_hex);

size_t rfv_word_bytes(struct rfv_words *words, void *to, size_t size)
{
	const char *word = rfv_word(words);
	size_t digits = strlen(word);
	bool good = digits % 2 == 0 && digits / 2 <= size && !hex2bin(to, word, digits / 2);

	rfv_words_require(words, good);
	return good ? digits / 2 : 0;
}
EXPORT_SYMBOL_GPL(rfv_word_bytes);

bool rfv_word_bool(struct rfv_words *words)
{
	return rfv_word_number(words, 0, 1);
}
EXPORT_SYMBOL_GPL(rfv_word_bool);

unsigned int rfv_word_choice(struct rfv_words *words, const char *const *names, size_t count)
{
	int index = match_string(names, count, rfv_word(words));

	rfv_words_require(words, index >= 0);
	return max(index, 0);
}
EXPORT_SYMBOL_GPL(rfv_word_choice);

static void take_address(struct rfv_words *words, struct sockaddr_storage *address, bool with_port)
{
	const char *host = rfv_word(words);
	char port[sizeof("65535")];

	snprintf(port, sizeof(port), "%u", with_port ? (u16)rfv_word_number(words, 0, U16_MAX) : 0);
	rfv_words_require(words, !inet_pton_with_scope(current->nsproxy->net_ns, AF_UNSPEC, host,
						       port, address));
}

void rfv_word_address(struct rfv_words *words, struct sockaddr_storage *address)
{
	take_address(words, address, false);
}
EXPORT_SYMBOL_GPL(rfv_word_address);

void rfv_word_address_port(struct rfv_words *words, struct sockaddr_storage *address)
{
	take_address(words, address, true);
}
EXPORT_SYMBOL_GPL(rfv_word_address_port);

void rfv_word_place(struct rfv_words *words, struct rfv_place *place)
{
	*place = (struct rfv_place){ .net = current->nsproxy->net_ns };
	rfv_word_address_port(words, &place->address);
	if (!rfv_word_is_default(words))
		rfv_word_copy(words, place->device, sizeof(place->device));
}
EXPORT_SYMBOL_GPL(rfv_word_place);
