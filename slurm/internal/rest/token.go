package rest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"
)

const tokenCure = "make one with `scontrol token username=USER lifespan=SECONDS`"

// token reads the file anew for each request, so a renewal takes effect at once.
func (c *Client) token() (string, error) {
	text, source := c.config.Token, "SLURM_JWT"
	if source = cmp.Or(c.config.TokenFile, source); c.config.TokenFile != "" {
		data, err := os.ReadFile(c.config.TokenFile)
		if err != nil {
			return "", fmt.Errorf("%w: %w; %s, and let this user read it", ErrToken, err, tokenCure)
		}
		text = string(data)
	}
	// The file may hold what `scontrol token` printed.
	text = strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), "export ")
	text = strings.Trim(strings.TrimPrefix(text, "SLURM_JWT="), `"'`)
	if text == "" {
		return "", fmt.Errorf("%w: %s is empty; %s", ErrToken, source, tokenCure)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return "", fmt.Errorf("%w: %s holds more than a token; %s", ErrToken, source, tokenCure)
	}
	return text, nil
}

// Claims is what the token says of itself, unverified. Either part may be zero.
type Claims struct {
	User    string
	Expires time.Time
}

// Claims reads the current token. The settings may name the claim that holds the user.
func (c *Client) Claims(settings Settings) (Claims, error) {
	token, err := c.token()
	if err != nil {
		return Claims{}, err
	}
	return parseClaims(token, settings.userClaim()), nil
}

func parseClaims(token, userClaim string) Claims {
	var claims map[string]any
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return Claims{}
	}
	data, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(data, &claims) != nil {
		return Claims{}
	}
	text := func(name string) string { s, _ := claims[name].(string); return s }
	expires, _ := claims["exp"].(float64)
	return Claims{User: cmp.Or(text("sun"), text("username"), text(userClaim)), Expires: N(int64(min(expires, 1<<53))).Time()}
}

// explainRefusal adds the likely cause and the cure to Slurm's refusal of a token.
func explainRefusal(err error, token string, now time.Time) error {
	cause := "Slurm does not accept it"
	if expires := parseClaims(token, "").Expires; !expires.IsZero() && now.After(expires) {
		cause = "it expired at " + expires.Format(time.RFC3339)
	}
	return fmt.Errorf("%w; %s: %s", err, cause, tokenCure)
}
