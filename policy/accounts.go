package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// The values of Account.Policy.
const (
	AccountFairness = "fairness"
	AccountFIFO     = "fifo"
	AccountFTF      = "ftf"
)

// AccountPolicies lists the values of Account.Policy, the default first.
func AccountPolicies() []string {
	return []string{AccountFairness, AccountFIFO, AccountFTF}
}

// account is an Account within the tree. The root is number 0 and has no name.
type account struct {
	weight float64
	// policy divides its service among its own jobs.
	policy   string
	children []int
}

// readAccounts builds the tree and returns the accounts' numbers by name.
func (m *model) readAccounts(accounts []Account) (map[string]int, error) {
	m.accounts = make([]account, 1, len(accounts)+1)
	numbers := make(map[string]int, len(accounts))
	for i, a := range accounts {
		switch {
		case a.Name == "":
			return nil, fmt.Errorf("accounts[%d]: name is missing", i)
		case numbers[a.Name] != 0:
			return nil, fmt.Errorf("account %q: duplicate name", a.Name)
		case !validNumber(a.Weight):
			return nil, fmt.Errorf("account %q: %w", a.Name, numberError("weight", a.Weight))
		case a.Policy != "" && !slices.Contains(AccountPolicies(), a.Policy):
			return nil, fmt.Errorf("account %q: policy %q is unknown; choose one of %s", a.Name, a.Policy, strings.Join(AccountPolicies(), ", "))
		}
		numbers[a.Name] = len(m.accounts)
		m.accounts = append(m.accounts, account{weight: cmp.Or(a.Weight, 1), policy: a.Policy})
	}
	for i, a := range accounts {
		parent, ok := numbers[a.Parent]
		if !ok && a.Parent != "" {
			return nil, fmt.Errorf("account %q: parent %q is not among the accounts", a.Name, a.Parent)
		}
		m.accounts[parent].children = append(m.accounts[parent].children, i+1)
	}
	if order := m.topDown(); len(order) < len(m.accounts) {
		return nil, cycleError(accounts, numbers, order)
	}
	return numbers, nil
}

// topDown lists the accounts that descend from the root, each after its parent.
func (m *model) topDown() []int {
	order := make([]int, 1, len(m.accounts))
	for i := 0; i < len(order); i++ {
		order = append(order, m.accounts[order[i]].children...)
	}
	return order
}

// ownParts returns, by account, the part of the cluster that its own jobs are due: the
// product of the fractions from the root down. Only accounts with jobs below them count,
// and an account's own jobs count as one more child of weight 1.
func (m *model) ownParts() []float64 {
	own := make([]float64, len(m.accounts))
	for i := range m.jobs {
		own[m.jobs[i].account] = 1
	}
	order, weights := m.topDown(), slices.Clone(own)
	for _, a := range slices.Backward(order) {
		for _, child := range m.accounts[a].children {
			if weights[child] > 0 {
				weights[a] += m.accounts[child].weight
			}
		}
	}
	part := make([]float64, len(m.accounts))
	part[0] = 1
	for _, a := range order {
		if weights[a] == 0 {
			continue
		}
		own[a] *= max(part[a]/weights[a], smallest)
		for _, child := range m.accounts[a].children {
			part[child] = part[a] * m.accounts[child].weight / weights[a]
		}
	}
	return own
}

// cycleError names a cycle. One lies above each account that the root does not reach.
func cycleError(accounts []Account, numbers map[string]int, reached []int) error {
	seen := make([]bool, len(accounts)+1)
	for _, a := range reached {
		seen[a] = true
	}
	a := 0
	for seen[a] {
		a++
	}
	for ; !seen[a]; a = numbers[accounts[a-1].Parent] {
		seen[a] = true
	}
	start := accounts[a-1]
	names := []string{start.Name}
	for name := start.Parent; name != start.Name; name = accounts[numbers[name]-1].Parent {
		if len(names) == 10 {
			names = append(names, "...")
			break
		}
		names = append(names, name)
	}
	return fmt.Errorf("account %q: its parents form a cycle: %q", start.Name, strings.Join(append(names, start.Name), " -> "))
}
